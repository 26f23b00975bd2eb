// What the client knows of the server's policies, which it applies in an outage.

import type { Connection } from "./connection.js";
import { accountOf, type Claim, type Fallback, maxKeys, Recent } from "./fallback.js";
import type { FailureMode } from "./options.js";
import { readRate } from "./rate.js";
import { byName, type Costs, type Decision, fields, items, type Reply, readDecision, type Subject } from "./results.js";

/** Only the server matches subjects to overrides, so a description starts after the last of them. */
const pastOverrides = String(2 ** 31 - 1);

type Rules = Map<string, string>;

interface Policy {
  failsClosed: boolean;
  shadow: boolean;
  rules: Rules;
  units: Map<string, string>;
}

/** The sum of what a subject was admitted under a policy that the client had not learnt. */
interface UnlearntUsage {
  subject: Subject;
  cost: number;
  costs: Map<string, number>;
  lastAt: number;
}

const unknownPolicy: Policy = { failsClosed: false, shadow: false, rules: new Map(), units: new Map() };

const byUnit = (costs: Costs) => new Map(Object.entries(costs).map(([unit, amount]) => [unit.toLowerCase(), amount]));

export class Policies {
  readonly #fallback: Fallback;
  #digest: Reply = null;
  #byName = new Map<string, Policy>();
  /** The rules of each subject's limits, by name, as of the server's last decision. */
  readonly #subjects = new Recent<Rules>();
  readonly #unlearnt = new Map<string, UnlearntUsage>();

  constructor(fallback: Fallback) {
    this.#fallback = fallback;
  }

  /** Reads the policies if they have changed, and charges what was admitted without them. */
  async refresh(connection: Connection): Promise<void> {
    await this.#read(connection);
    for (const { subject, cost, costs, lastAt } of this.#unlearnt.values()) {
      for (const claim of this.claims(subject, cost, Object.fromEntries(costs))) {
        // The sum may span many periods of a short limit, so it counts for at most the limit's capacity.
        const capacity = readRate(claim.rule)?.capacity ?? 0;
        this.#fallback.charge({ ...claim, cost: Math.min(claim.cost, capacity) }, lastAt);
      }
    }
    this.#unlearnt.clear();
  }

  /** Records the costs of an admitted call if its policy is unknown, and tells whether it is. */
  noteIfUnlearnt(subject: Subject, cost: number, costs: Costs = {}): boolean {
    if (this.#find(subject.policy) !== unknownPolicy || this.#rules(subject).size > 0) return false;
    const account = accountOf(subject.policy.toLowerCase(), subject.key);
    const usage = this.#unlearnt.get(account) ?? { subject, cost: 0, costs: new Map(), lastAt: 0 };
    if (this.#unlearnt.size < maxKeys) this.#unlearnt.set(account, usage);
    usage.cost += cost;
    usage.lastAt = performance.now();
    for (const [unit, amount] of byUnit(costs)) usage.costs.set(unit, (usage.costs.get(unit) ?? 0) + amount);
    return true;
  }

  /** Corrects the estimate of a reservation that was decided here. */
  settle(subject: Subject, estimate: Costs, actual: Costs): void {
    const estimates = byUnit(estimate);
    const differences = Array.from(byUnit(actual), ([unit, amount]) => [unit, amount - (estimates.get(unit) ?? 0)]);
    const costs: Costs = Object.fromEntries(differences);
    this.noteIfUnlearnt(subject, 0, costs);
    for (const claim of this.claims(subject, 0, costs)) this.#fallback.charge(claim, performance.now());
  }

  async #read(connection: Connection): Promise<void> {
    const digest = await connection.send(["RL.POLICY", "DIGEST"]);
    if (digest === this.#digest) return;
    const names = [...byName(await connection.send(["RL.POLICY", "LIST"])).keys()];
    const describe = async (name: string): Promise<[string, Policy]> => {
      const reply = await connection.send(["RL.POLICY", "DESCRIBE", name, "FROM", pastOverrides]);
      const { text, number, texts } = fields(reply);
      const [failsClosed, shadow] = [text("on_failure") === "closed", number("shadow") === 1];
      return [name, { failsClosed, shadow, rules: texts("limits"), units: texts("units") }];
    };
    this.#byName = new Map(await Promise.all(names.map(describe)));
    this.#digest = digest;
  }

  /** Reads a reply with DETAILS, and remembers the decision of each limit. */
  readDetails(reply: Reply, { key, policy }: Subject): Decision {
    const [whole, each, bindingName, assigned] = items(reply);
    const limits = Array.from(byName(each), ([name, part]) => Object.assign(readDecision(part), { name }));
    const known = assigned ? byName<string>(assigned) : this.#find(policy).rules;
    const scope = policy.toLowerCase();
    const isUsual = limits.length === known.size && limits.every(({ name }) => known.has(name));
    // A limit that only an override has is named by its period.
    const rules = isUsual
      ? known
      : new Map(limits.map(({ name, limit }) => [name, known.get(name) ?? `${limit}/${name}`]));
    this.#subjects.set(accountOf(scope, key), rules);
    for (const limit of limits) this.#fallback.remember(accountOf(`${scope} ${limit.name}`, key), limit);
    return Object.assign(readDecision(whole), { name: String(bindingName ?? ""), limits });
  }

  /** Returns what a call asks of each limit that can be counted here. */
  claims(subject: Subject, cost: number, costs: Costs = {}): Claim[] {
    const { key, policy } = subject;
    const amounts = byUnit(costs);
    return [...this.#rules(subject)]
      .filter(([, rule]) => !rule.startsWith("concurrent:"))
      .map(([name, rule]) => {
        const unit = this.#find(policy).units.get(name);
        return {
          account: accountOf(`${policy.toLowerCase()} ${name}`, key),
          name,
          rule,
          cost: unit ? (amounts.get(unit) ?? 0) : cost,
          adjustment: (tokens, id) => ["RL.POLICY", "ADJUST", key, policy, tokens, "ID", id, "LIMIT", name],
          needsRoom: Boolean(unit),
        };
      });
  }

  /** Returns who decides on a subject in an outage. A choice of "local" leaves that to the policy. */
  failureMode(subject: Subject, chosen: FailureMode): FailureMode {
    if (chosen !== "local") return chosen;
    const { shadow, failsClosed } = this.#find(subject.policy);
    if (shadow || this.#rules(subject).size === 0) return "open";
    return failsClosed ? "closed" : "local";
  }

  #find(policy: string): Policy {
    return this.#byName.get(policy.toLowerCase()) ?? unknownPolicy;
  }

  #rules({ key, policy }: Subject): Rules {
    return this.#subjects.get(accountOf(policy.toLowerCase(), key)) ?? this.#find(policy).rules;
  }
}

// Calls the node that served the page.

const patienceMillis = 5000;
const pollMillis = 1000;

/**
 * Gets path, or with a body posts to it. Throws an Error that can be shown.
 * @template Answer
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<Answer>}
 */
export async function call(path, body) {
  const request = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  // Unlike the document's base, location has no user:password@, which fetch would refuse.
  const url = new URL(`console/${path}`, location.origin + location.pathname);
  const response = await fetch(url, { ...request, signal: AbortSignal.timeout(patienceMillis) }).catch((cause) => {
    throw new Error("The node does not answer.", { cause });
  });
  if (response.ok) return response.json();
  if (response.status === 401) throw new Error("Your login is no longer accepted. Reload the page to log in again.");
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.error ?? `The node answered with status ${response.status}.`);
}

/** @type {(error: unknown) => string} */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Returns a call that shows its answer or its error, unless a newer one was made meanwhile.
 * After an error, what the panel still shows is marked as stale.
 * @template Answer
 * @template {object | void} [Body=void]
 * @param {string} path
 * @param {{alert: Element, panel: Element, show: (answer: Answer, body: Body) => void, fail?: () => void}} view
 * @returns {((body: Body) => Promise<void>) & {cancel: () => void}}
 */
export function newestCall(path, { alert, panel, show, fail }) {
  let newest = 0;
  /** @param {string} problem */
  function report(problem) {
    // A screen reader would read the same text out again each time that it is set.
    if (alert.textContent !== problem) alert.textContent = problem;
    panel.classList.toggle("stale", problem !== "");
  }
  /** @param {Body} body */
  async function ask(body) {
    const number = ++newest;
    try {
      const answer = /** @type {Answer} */ (await call(path, body ?? undefined));
      if (number !== newest) return;
      report("");
      show(answer, body);
    } catch (error) {
      if (number !== newest) return;
      report(messageOf(error));
      fail?.();
    }
  }
  function cancel() {
    newest++;
    report("");
  }
  return Object.assign(ask, { cancel });
}

/**
 * Runs step about once a second while the page can be seen, and never twice at once.
 * @param {() => unknown} step
 */
export async function poll(step) {
  for (;;) {
    const pause = new Promise((resume) => setTimeout(resume, pollMillis));
    await Promise.all([pause, document.hidden || step()]);
  }
}

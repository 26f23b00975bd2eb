import { isIP } from "node:net";
import { Command, Redis } from "ioredis";
import { classify, type SluiceError, UnavailableError, unsent } from "./errors.js";
import { parseAddress, type Settings } from "./options.js";
import type { Reply, Words } from "./results.js";

/**
 * Time limits are counted in ticks of this length, and not read from a clock. If this
 * process is paused or busy the ticks come late, so the server is not blamed.
 */
export const tickMs = 15;

/**
 * A call as ioredis queues it. The library copies and inspects the arguments of a plain Command, which
 * takes longer than all the rest of sending it, so this one has none and encodes its words itself.
 */
class Call extends Command {
  readonly #words: Words;

  constructor(words: Words) {
    super("call", undefined, { replyEncoding: "utf8" });
    this.#words = words;
  }

  override toWritable(): string {
    let encoded = `*${this.#words.length}\r\n`;
    for (const word of this.#words) encoded += `$${Buffer.byteLength(word)}\r\n${word}\r\n`;
    return encoded;
  }
}

/** Carries calls to one node. It never reconnects and never sends a call twice. */
export class Connection {
  readonly #redis: Redis;
  readonly #settings: Settings;
  readonly #onFailure: (connection: Connection, failure: SluiceError) => void;
  /** Takes the socket's place in `sendCommand`, as a pipeline of ioredis does, and collects what is written. */
  readonly #batch: NonNullable<Parameters<Redis["sendCommand"]>[1]>;
  #unwritten = "";
  #unanswered = 0;
  #watch: NodeJS.Timeout | undefined;
  #quietTicks = 0;
  #closing = false;
  #failure: SluiceError | undefined;

  constructor(address: string, settings: Settings, onFailure: (connection: Connection, failure: SluiceError) => void) {
    const { host = "", port } = parseAddress(address) ?? {};
    this.#settings = settings;
    this.#onFailure = onFailure;
    this.#redis = new Redis({
      host,
      port,
      tls: settings.tls && { servername: isIP(host) ? undefined : host, ...settings.tls },
      protocol: 2,
      connectTimeout: settings.patienceMs,
      lazyConnect: true,
      // Whether a call may be sent again is for the link to say.
      retryStrategy: null,
      autoResendUnfulfilledCommands: false,
      enableOfflineQueue: false,
      enableReadyCheck: false,
      disableClientInfo: true,
      maintNotifications: "disabled",
      disconnectTimeout: 0,
    });
    this.#batch = { isPipeline: true, destination: { redis: this.#redis }, write: this.#collect };
    this.#redis.on("error", (error) => this.#fail(classify(error)));
    this.#redis.on("close", () => this.#fail(new UnavailableError("BROKEN", "the server has closed the connection")));
  }

  /** Connects and logs in. */
  async open(): Promise<void> {
    await this.#redis.connect().catch((error: Error) => {
      throw this.#failure ?? classify(error);
    });
    // Only the watch over unanswered calls keeps the process alive.
    this.#redis.stream.unref();
    const { username, password } = this.#settings;
    if (password) await this.send(["AUTH", username || "default", password]);
    await this.send(["CLIENT", "FAREWELL"]);
  }

  /** The calls of one turn of the event loop share a write. */
  send(words: Words): Promise<Reply> {
    if (!this.#redis.stream.writable)
      this.#fail(new UnavailableError("BROKEN", "the server has closed the connection"));
    if (this.#failure) return Promise.reject(unsent(this.#failure));
    if (!this.#unwritten) setImmediate(this.#flush);
    this.#watch ??= setInterval(() => this.#look(), tickMs);
    this.#unanswered++;
    const call = new Call(words);
    this.#redis.sendCommand(call, this.#batch);
    return call.promise.then(this.#onReply, this.#onError);
  }

  /** Closes the connection once the calls in flight are answered. */
  close(): void {
    this.#closing = true;
    if (this.#unanswered === 0) this.#fail(new UnavailableError("BROKEN", "the connection was closed"));
  }

  readonly #collect = (encoded: string | Buffer): void => {
    this.#unwritten += encoded;
  };

  readonly #flush = (): void => {
    if (!this.#failure) this.#redis.stream.write(this.#unwritten);
    this.#unwritten = "";
  };

  readonly #onReply = (reply: unknown): Reply => {
    this.#unanswered--;
    this.#quietTicks = 0;
    return reply as Reply;
  };

  readonly #onError = (error: Error): never => {
    this.#unanswered--;
    this.#quietTicks = 0;
    const failure = classify(error);
    if (!(failure instanceof UnavailableError) || !["BROKEN", "UNSENT"].includes(failure.code)) throw failure;
    // ioredis rejects all the calls of a connection that has ended, but only the first failure tells why it did.
    this.#fail(failure);
    throw this.#failure;
  };

  /** Fails the connection if calls await replies and none comes. A long queue that moves is no outage. */
  #look(): void {
    if (this.#unanswered === 0) {
      clearInterval(this.#watch);
      this.#watch = undefined;
      if (this.#closing) this.close();
    } else if (this.#quietTicks++ * tickMs >= this.#settings.timeoutMs) {
      this.#fail(new UnavailableError("SILENT", "the server has been silent for the timeout"));
    }
  }

  #fail(failure: SluiceError): void {
    if (this.#failure) return;
    this.#failure = failure;
    clearInterval(this.#watch);
    this.#redis.disconnect();
    this.#onFailure(this, failure);
  }
}

import type { FastifyReply, FastifyRequest } from "fastify";
import type { Sluice } from "./client.js";
import { Gate, type LimitOptions } from "./gate.js";

/** Returns a hook for an application or one route. Add it as `onRequest`, or as `preHandler` to follow a login. */
export function rateLimit(
  sluice: Sluice,
  options: LimitOptions<FastifyRequest>,
): (request: FastifyRequest, reply: FastifyReply) => Promise<unknown> {
  const gate = new Gate(sluice, options);
  return async (request, reply) => {
    const { headers, refusal } = await gate.admit(request, request.raw, request.url);
    reply.headers(headers);
    // Returning the reply makes Fastify wait until it is sent, so that the handler is sure not to run.
    return refusal && reply.code(refusal.status).send(refusal.body);
  };
}

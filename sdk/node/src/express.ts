import type { Request, RequestHandler } from "express";
import type { Sluice } from "./client.js";
import { Gate, type LimitOptions } from "./gate.js";

/** Returns middleware for an application, a router or one route. */
export function rateLimit(sluice: Sluice, options: LimitOptions<Request>): RequestHandler {
  const gate = new Gate(sluice, options);
  return (request, response, next) => {
    gate
      .admit(request, request, request.originalUrl)
      .then(({ headers, refusal }) => {
        // A timeout of the application's may have answered meanwhile.
        if (response.headersSent) return;
        response.set(headers);
        if (refusal) response.status(refusal.status).json(refusal.body);
        else next();
      })
      .catch(next);
  };
}

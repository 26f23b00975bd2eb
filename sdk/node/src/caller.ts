// Reads who sent an HTTP request.
//
// A caller can write one address or key in many ways. Each way is read to the same value
// here, because a new value would get a new quota.

import { isIP } from "node:net";
import ipaddr from "ipaddr.js";

type Address = ipaddr.IPv4 | ipaddr.IPv6;
export type Network = [Address, number];

const nat64 = ipaddr.IPv6.parseCIDR("64:ff9b::/96");
const localNat64 = ipaddr.IPv6.parseCIDR("64:ff9b:1::/48");
const translated = ipaddr.IPv6.parseCIDR("::ffff:0:0:0/96");
const sixToFour = ipaddr.IPv6.parseCIDR("2002::/16");
const teredo = ipaddr.IPv6.parseCIDR("2001::/32");

export function parseNetwork(text: string): Network {
  const cidr = text.includes("/") ? text : `${text}/${isIP(text) === 4 ? 32 : 128}`;
  if (!ipaddr.isValidCIDR(cidr)) throw new TypeError(`a trusted proxy is an address or a network, unlike "${text}"`);
  return ipaddr.parseCIDR(cidr);
}

/** Reads X-Forwarded-For from its end, for as long as the hop that wrote each entry is trusted. */
export function callerIp(peer: string, forwardedFor: string, proxies: readonly Network[]): string {
  const isProxy = (hop: Address) => proxies.some((network) => network[0].kind() === hop.kind() && hop.match(network));
  const entries = forwardedFor.split(",");
  let address = parse(peer);
  while (address && isProxy(address)) {
    const hop = parse(entries.pop() ?? "");
    if (!hop) break;
    address = hop;
  }
  return address ? subscriber(address) : "unknown";
}

/** Reads an address, which may have brackets, a zone and a port. */
function parse(text: string): Address | undefined {
  const trimmed = text.trim();
  const bare = /^\[([^\]]*)/.exec(trimmed)?.[1] ?? /^([^:]*):[^:]*$/.exec(trimmed)?.[1] ?? trimmed;
  const unzoned = bare.includes(":") ? bare.replace(/%.*/, "") : bare;
  // ipaddr.js alone would also take such forms as 0x7f.1.
  return isIP(unzoned) ? ipaddr.process(unzoned) : undefined;
}

/** Returns the name that all the addresses of one subscriber share. */
function subscriber(address: Address): string {
  if (address instanceof ipaddr.IPv4) return address.toString();
  const bytes = address.toByteArray();
  // Each site chooses where its own NAT64 puts the IPv4 address, so all bits count.
  if (address.match(localNat64)) return address.toRFC5952String();
  if (address.match(nat64) || address.match(translated)) return bytes.slice(12).join(".");
  if (address.match(sixToFour)) return bytes.slice(2, 6).join(".");
  if (address.match(teredo)) return Array.from(bytes.slice(12), (byte) => byte ^ 0xff).join(".");
  return `${new ipaddr.IPv6(bytes.fill(0, 8)).toRFC5952String()}/64`;
}

/** Credentials that are a list of name=value parameters, which has commas of its own. */
const parameter = String.raw`[^ \t,=]*=+[ \t]*[^ \t,=][^,]*`;
const parameters = new RegExp(String.raw`^[^ \t,]+[ \t]+(${parameter}(?:,[ \t]*${parameter})*)`);

/** Returns the first key in a header, whose name is in lower case. */
export function firstToken(name: string, header: string): string {
  const value = header.replace(/^[ \t,]+/, "");
  const first = (value.split(",", 1)[0] ?? "").trimEnd();
  if (name === "host") return first.replace(/\]?\.?(:\d*)?$|^\[/g, "").toLowerCase();
  if (name !== "authorization" && name !== "proxy-authorization") return first;
  // The scheme does not tell callers apart, since many applications ignore it.
  return parameters.exec(value)?.[1]?.trimEnd() ?? first.split(/[ \t]/).at(-1) ?? "";
}

import type { Node } from "../../api/types";
import { compare } from "../../text";
import type { Graph } from "../../trace/scene";

/** A graph without cycles, in which causes come before their effects. */
export interface Order {
  /** By the time of their first edge. */
  inTime: Node[];
  /** The same nodes, each before all that lie below it. */
  downward: string[];
  /** In time order. */
  arrows: { key: string; upper: string; lower: string }[];
}

/** Where flows go round, the link that leads back to the earliest node is turned over. */
export function orderOf({ nodes, links }: Graph): Order {
  const all = [...links.values()].sort((a, b) => compare(a.edges[0]!.start, b.edges[0]!.start));
  const ids = new Set([...all.flatMap((link) => [link.cause, link.effect]), ...nodes.keys()]);
  const effects = new Map([...ids].map((id) => [id, [] as string[]]));
  for (const { cause, effect } of all) effects.get(cause)!.push(effect);

  const [seen, finished] = [new Set<string>(), [] as string[]];
  for (const start of ids) {
    const stack = seen.has(start) ? [] : [start];
    seen.add(start);
    while (stack.length > 0) {
      const next = effects.get(stack.at(-1)!)!.pop();
      if (next === undefined) finished.push(stack.pop()!);
      else if (!seen.has(next) && seen.add(next)) stack.push(next);
    }
  }
  const downward = finished.reverse();
  const places = new Map(downward.map((id, place) => [id, place]));
  const arrows = all
    .filter(({ cause, effect }) => cause !== effect)
    .map(({ key, cause, effect }) =>
      places.get(cause)! < places.get(effect)!
        ? { key, upper: cause, lower: effect }
        : { key, upper: effect, lower: cause },
    );
  return { inTime: [...ids].map((id) => nodes.get(id)!), downward, arrows };
}

// Turns a trace's graph, which can have cycles, into the acyclic graph that the layouts need.

import type { Node } from "../../api/types";
import { compareText } from "../../text";
import type { Graph } from "../../trace/graph";

/** A directed acyclic graph, whose arrows point from the upper node to the lower. */
export interface Dag {
  /** The nodes, ordered by the time of their first edge. */
  nodesByTime: Node[];
  /** The ids of the nodes, each before all those that lie below it. */
  topologicalOrder: string[];
  /** The links in time order, without those from a node to itself. */
  arrows: { key: string; upper: string; lower: string }[];
}

/**
 * Orders the nodes by depth-first search. In a cycle, the link that leads back to the earliest node
 * is reversed.
 */
export function toDag({ nodes, links }: Graph): Dag {
  const linksByTime = [...links.values()].sort((a, b) =>
    compareText(a.edges[0]!.start, b.edges[0]!.start),
  );
  const ids = new Set([
    ...linksByTime.flatMap((link) => [link.cause, link.effect]),
    ...nodes.keys(),
  ]);
  const effects = new Map([...ids].map((id) => [id, [] as string[]]));
  for (const { cause, effect } of linksByTime) effects.get(cause)!.push(effect);

  const visited = new Set<string>();
  const finished = [] as string[];
  for (const start of ids) {
    if (visited.has(start)) continue;
    const stack = [start];
    visited.add(start);
    while (stack.length > 0) {
      const next = effects.get(stack.at(-1)!)!.pop();
      if (next === undefined) {
        finished.push(stack.pop()!);
      } else if (!visited.has(next)) {
        visited.add(next);
        stack.push(next);
      }
    }
  }
  const topologicalOrder = finished.reverse();
  const indexes = new Map(topologicalOrder.map((id, index) => [id, index]));
  const arrows = linksByTime
    .filter(({ cause, effect }) => cause !== effect)
    .map(({ key, cause, effect }) =>
      indexes.get(cause)! < indexes.get(effect)!
        ? { key, upper: cause, lower: effect }
        : { key, upper: effect, lower: cause },
    );
  return { nodesByTime: [...ids].map((id) => nodes.get(id)!), topologicalOrder, arrows };
}

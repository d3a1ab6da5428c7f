// The graph that the trace page shows, and filters on it. `merge.ts` builds it from the server's
// answers.

import type { Edge, Node } from "../api/types";
import { compareText } from "../text";

/** All the edges between two nodes, in either direction. A link is drawn as one line. */
export interface Link {
  key: string;
  /** `cause` and `effect` are node ids, in the direction of the edge that the trace followed. */
  cause: string;
  effect: string;
  /** The edges, in time order. */
  edges: Edge[];
}

export interface Graph {
  /** The nodes by id. */
  nodes: Map<string, Node>;
  /** The links by key. */
  links: Map<string, Link>;
}

/** Returns the key of an edge's link, which is the same for both directions. */
export function linkKey({ cause, effect }: Pick<Edge, "cause" | "effect">): string {
  return cause < effect ? `${cause}~${effect}` : `${effect}~${cause}`;
}

/** Returns the links that have the node at either end. */
export function linksAt({ links }: Graph, id: string): Link[] {
  return [...links.values()].filter((link) => link.cause === id || link.effect === id);
}

export function edgesByTime({ links }: Graph): Edge[] {
  const edges = [...links.values()].flatMap((link) => link.edges);
  return edges.sort((a, b) => compareText(a.start, b.start));
}

/** Returns the graph without the hidden nodes and their links. */
export function withoutNodes(graph: Graph, hidden: Set<string>): Graph {
  if (hidden.size === 0) return graph;
  const isShown = ({ cause, effect }: Link): boolean => !hidden.has(cause) && !hidden.has(effect);
  return {
    nodes: new Map([...graph.nodes].filter(([id]) => !hidden.has(id))),
    links: new Map([...graph.links].filter(([, link]) => isShown(link))),
  };
}

/**
 * Returns the edges that overlap a time range, their nodes, and the nodes in `alwaysShown`. The
 * default bounds sort before and after every timestamp.
 */
export function withinTimeRange(
  graph: Graph,
  alwaysShown: Set<string>,
  from = "",
  until = "~",
): Graph {
  if (!from && until === "~") return graph;
  const links = new Map<string, Link>();
  const ids = new Set(alwaysShown);
  for (const link of graph.links.values()) {
    const edges = link.edges.filter((edge) => edge.start <= until && edge.end >= from);
    if (edges.length === 0) continue;
    links.set(link.key, { ...link, edges });
    ids.add(link.cause).add(link.effect);
  }
  return { nodes: new Map([...graph.nodes].filter(([id]) => ids.has(id))), links };
}

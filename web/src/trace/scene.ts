// Several answers as one graph.
import type {
  Answer,
  BlindSpot,
  Edge,
  Fold,
  Gap,
  HostSeal,
  Node,
  Truncated,
  Words,
} from "../api/types";
import { compare } from "../text";

/** All the edges between two nodes, which are drawn as one line. */
export interface Link {
  key: string;
  /** The way in which the trace went along it. */
  cause: string;
  effect: string;
  /** In time order. */
  edges: Edge[];
}

export interface Graph {
  nodes: Map<string, Node>;
  links: Map<string, Link>;
}

export interface Scene extends Graph {
  roots: Set<string>;
  rootCauses: Set<string>;
  folds: Fold[];
  gaps: Gap[];
  blindSpots: BlindSpot[];
  seals: HostSeal[];
  cuts: Truncated[];
  notes: string[];
  folded: number;
  words?: Words;
}

export function linkKey({ cause, effect }: Pick<Edge, "cause" | "effect">): string {
  return cause < effect ? `${cause}~${effect}` : `${effect}~${cause}`;
}

function distinct<T>(items: T[], key: (item: T) => string = JSON.stringify): T[] {
  return [...new Map(items.map((item) => [key(item), item])).values()];
}

function linksOf(answers: Answer[]): Map<string, Link> {
  const links = new Map<string, Link>();
  const linkOf = (edge: Edge): Link => {
    const key = linkKey(edge);
    if (!links.has(key)) links.set(key, { key, cause: edge.cause, effect: edge.effect, edges: [] });
    return links.get(key)!;
  };
  for (const { nodes, edges } of answers) {
    for (const { via } of nodes) if (via != null && edges[via]) linkOf(edges[via]);
    for (const edge of edges) linkOf(edge).edges.push(edge);
  }
  for (const link of links.values()) {
    if (link.edges.length === 1) continue;
    link.edges = distinct(link.edges, (it) => `${it.cause} ${it.op} ${it.start} ${it.end}`);
    link.edges.sort((a, b) => compare(a.start, b.start));
  }
  return links;
}

/** The first answer is the one that the others add to. */
export function merge(answers: Answer[]): Scene {
  const nodes = new Map<string, Node>();
  for (const node of answers.flatMap((answer) => answer.nodes)) {
    if (!nodes.has(node.id)) nodes.set(node.id, node);
  }
  const all = <T>(part: (answer: Answer) => T[] | undefined): T[] =>
    answers.flatMap((answer) => part(answer) ?? []);
  const cuts = all((it) => [it.truncated, it.also_truncated].flatMap((cut) => cut ?? []));
  const folds = distinct(
    all((it) => it.folds),
    (fold) => fold.id,
  );
  const own = new Set(answers[0]?.folds?.map((fold) => fold.id));
  const more = folds.reduce((sum, { id, nodes }) => sum + (own.has(id) ? 0 : nodes), 0);
  // Where the trace stopped, it only seems to begin.
  const stops = new Set(cuts.flatMap((cut) => (cut.direction === "back" ? cut.frontier : [])));
  const isCause = (id: string): boolean => !stops.has(id) || nodes.get(id)?.entry === "remote";
  return {
    nodes,
    links: linksOf(answers),
    roots: new Set(all((it) => it.roots)),
    rootCauses: new Set(answers[0]?.root_causes?.filter(isCause)),
    folds,
    gaps: distinct(all((it) => it.gaps)),
    seals: distinct(
      all((it) => it.seals),
      (seal) => seal.host,
    ),
    blindSpots: distinct(all((it) => it.blind_spots)),
    cuts,
    notes: distinct(all((it) => it.notes)),
    folded: (answers[0]?.folded ?? 0) + more,
    words: answers[0]?.words ?? undefined,
  };
}

/** Of an answer about one node, only that node's own edges. */
export function around(answer: Answer, id: string, opened: string[]): Answer {
  const edges = answer.edges.filter((edge) => edge.cause === id || edge.effect === id);
  const near = new Set([id, ...edges.flatMap((edge) => [edge.cause, edge.effect])]);
  const isWhole = opened.length > 0;
  return {
    ...answer,
    roots: [],
    nodes: answer.nodes
      .filter((node) => isWhole || near.has(node.id))
      .map((node) => ({ ...node, via: undefined })),
    edges: isWhole ? answer.edges : edges,
    folds: answer.folds?.filter((fold) => fold.node === id),
    truncated: answer.truncated?.limit === "depth" ? null : answer.truncated,
  };
}

export function linksAt({ links }: Graph, id: string): Link[] {
  return [...links.values()].filter((link) => link.cause === id || link.effect === id);
}

export function edgesOf({ links }: Graph): Edge[] {
  const edges = [...links.values()].flatMap((link) => link.edges);
  return edges.sort((a, b) => compare(a.start, b.start));
}

export function without(graph: Graph, hidden: Set<string>): Graph {
  if (hidden.size === 0) return graph;
  const isShown = ({ cause, effect }: Link): boolean => !hidden.has(cause) && !hidden.has(effect);
  return {
    nodes: new Map([...graph.nodes].filter(([id]) => !hidden.has(id))),
    links: new Map([...graph.links].filter(([, link]) => isShown(link))),
  };
}

/** The edges that touch a span of time, their nodes, and those that `stay`. */
export function during(graph: Graph, stay: Set<string>, from = "", until = "~"): Graph {
  if (!from && until === "~") return graph;
  const [links, ids] = [new Map<string, Link>(), new Set(stay)];
  for (const link of graph.links.values()) {
    const edges = link.edges.filter((edge) => edge.start <= until && edge.end >= from);
    if (edges.length === 0) continue;
    links.set(link.key, { ...link, edges });
    ids.add(link.cause).add(link.effect);
  }
  return { nodes: new Map([...graph.nodes].filter(([id]) => ids.has(id))), links };
}

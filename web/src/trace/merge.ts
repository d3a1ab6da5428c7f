// Merges the answers to several trace queries into one graph.

import type {
  Answer,
  Attribution,
  BlindSpot,
  Edge,
  Fold,
  Gap,
  HostSeal,
  Impact,
  Narrative,
  Node,
  Truncation,
} from "../api/types";
import { compareText } from "../text";
import { type Graph, type Link, linkKey } from "./graph";

/** The nodes and edges of several answers, with all that those answers say they are missing. */
export interface MergedGraph extends Graph {
  /** The ids of the nodes that the trace's target matched. */
  roots: Set<string>;
  rootCauses: Set<string>;
  /** The ids of the candidates that the attribution ranks below its root cause. */
  rivalCauses: Set<string>;
  folds: Fold[];
  gaps: Gap[];
  blindSpots: BlindSpot[];
  seals: HostSeal[];
  truncations: Truncation[];
  notes: string[];
  /** The number of nodes that folds leave out. */
  foldedCount: number;
  /** The first answer's narrative, which only a story has. */
  narrative?: Narrative;
  /** The first answer's attribution, which only a story that blames an activity has. */
  attribution?: Attribution;
  /** The first answer's impact, which the story of a single recorded command lacks. */
  impact?: Impact;
}

/** Removes duplicates. The last item with a key takes the position of the first. */
function distinct<T>(items: T[], keyOf: (item: T) => string = JSON.stringify): T[] {
  return [...new Map(items.map((item) => [keyOf(item), item])).values()];
}

function mergeLinks(answers: Answer[]): Map<string, Link> {
  const links = new Map<string, Link>();
  const ensureLink = (edge: Edge): Link => {
    const key = linkKey(edge);
    if (!links.has(key)) links.set(key, { key, cause: edge.cause, effect: edge.effect, edges: [] });
    return links.get(key)!;
  };
  for (const { nodes, edges } of answers) {
    // A link takes the direction of its first edge, so start with those that led to a node.
    for (const { via } of nodes) {
      if (via != null && edges[via]) ensureLink(edges[via]);
    }
    for (const edge of edges) ensureLink(edge).edges.push(edge);
  }
  for (const link of links.values()) {
    if (link.edges.length === 1) continue;
    link.edges = distinct(
      link.edges,
      ({ cause, op, start, end }) => `${cause} ${op} ${start} ${end}`,
    );
    link.edges.sort((a, b) => compareText(a.start, b.start));
  }
  return links;
}

/** Merges answers. The root causes, the narrative and its conclusions come from the first alone. */
export function mergeAnswers(answers: Answer[]): MergedGraph {
  const primary = answers[0];
  const nodes = new Map<string, Node>();
  for (const node of answers.flatMap((answer) => answer.nodes)) {
    if (!nodes.has(node.id)) nodes.set(node.id, node);
  }
  const collect = <T>(listOf: (answer: Answer) => T[] | undefined): T[] =>
    answers.flatMap((answer) => listOf(answer) ?? []);
  const truncations = collect((answer) =>
    [answer.truncated, answer.also_truncated].flatMap((truncation) => truncation ?? []),
  );

  const folds = distinct(
    collect((answer) => answer.folds),
    (fold) => fold.id,
  );
  const primaryFoldIds = new Set(primary?.folds?.map((fold) => fold.id));
  let foldedCount = primary?.folded ?? 0;
  for (const fold of folds) {
    if (!primaryFoldIds.has(fold.id)) foldedCount += fold.nodes;
  }

  // A node at which a backward trace was cut short only looks like a root cause, unless it is a
  // remote entry point.
  const backFrontier = new Set(
    truncations.flatMap(({ direction, frontier }) => (direction === "back" ? frontier : [])),
  );
  const isRootCause = (id: string): boolean =>
    !backFrontier.has(id) || nodes.get(id)?.entry === "remote";
  const [likeliest, ...rivals] = primary?.attribution?.causes.map((cause) => cause.id) ?? [];
  const rivalCauses = new Set(rivals.filter((id) => id !== likeliest));

  return {
    nodes,
    links: mergeLinks(answers),
    roots: new Set(collect((answer) => answer.roots)),
    rootCauses: new Set(
      primary?.root_causes?.filter((id) => isRootCause(id) && !rivalCauses.has(id)),
    ),
    rivalCauses,
    folds,
    gaps: distinct(collect((answer) => answer.gaps)),
    seals: distinct(
      collect((answer) => answer.seals),
      (seal) => seal.host,
    ),
    blindSpots: distinct(collect((answer) => answer.blind_spots)),
    truncations,
    notes: distinct(collect((answer) => answer.notes)),
    foldedCount,
    narrative: primary?.words ?? undefined,
    attribution: primary?.attribution ?? undefined,
    impact: primary?.impact ?? undefined,
  };
}

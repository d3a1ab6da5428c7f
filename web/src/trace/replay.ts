// Builds the graph of a view: runs its initial queries, and then replays its steps in order. The
// same URL therefore gives the same picture, and undoing a step is a replay without it.

import type { Answer } from "../api/types";
import { computeLayout, extendLayout, type Layout, moveNode } from "../graph/layout";
import type { Graph } from "./graph";
import { nameOf } from "./labels";
import { mergeAnswers, type MergedGraph } from "./merge";
import {
  fetchTrace,
  initialQueries,
  neighboursQuery,
  pathQuery,
  type TraceQuery,
  withFoldOpened,
} from "./queries";
import type { Step, View } from "./view";

/** One query's contribution to the graph. */
interface Layer {
  query: TraceQuery;
  /** The answer, already trimmed. */
  answer: Answer;
  /** Reduces an answer to the part that is wanted. It is applied again when a fold is opened. */
  trim: (answer: Answer, query: TraceQuery) => Answer;
}

export interface ReplayResult {
  merged: MergedGraph;
  layout: Layout;
  /** The initial queries, with the folds that have been opened in them. */
  queries: TraceQuery[];
  hidden: Set<string>;
  pinned: Set<string>;
  /** The nodes at which a trace was cut short. Expanding one replaces it by its new neighbours. */
  frontier: Set<string>;
  /** The nodes that the last step added. */
  addedIds: string[];
  /** The paths that the last step found, if it looked for any. */
  path?: Graph;
  /** A message for the user about the outcome of the last step. */
  statusMessage?: string;
}

/** Initial layouts, by the one or two answers that they were computed from. */
const layoutCache = new WeakMap<Answer, Map<Answer | undefined, Layout>>();

/** Lays out the initial answers. The result is cached, since every step causes another replay. */
function initialLayout([first, second]: Answer[], graph: MergedGraph): Layout {
  const bySecond = layoutCache.get(first!) ?? new Map<Answer | undefined, Layout>();
  const layout = bySecond.get(second) ?? computeLayout(graph);
  bySecond.set(second, layout);
  layoutCache.set(first!, bySecond);
  return layout;
}

function untrimmed(answer: Answer): Answer {
  return answer;
}

/**
 * Trims the answer about an expanded node to that node's own edges and folds. Once one of those
 * folds has been opened, all the nodes and edges stay.
 */
function trimToNeighbours(answer: Answer, id: string, openedFolds: string[]): Answer {
  const edges = answer.edges.filter((edge) => edge.cause === id || edge.effect === id);
  const nearIds = new Set([id, ...edges.flatMap((edge) => [edge.cause, edge.effect])]);
  const hasOpenedFolds = openedFolds.length > 0;
  return {
    ...answer,
    roots: [],
    nodes: answer.nodes
      .filter((node) => hasOpenedFolds || nearIds.has(node.id))
      .map((node) => ({ ...node, via: undefined })),
    edges: hasOpenedFolds ? answer.edges : edges,
    folds: answer.folds?.filter((fold) => fold.node === id),
    // The query sets the depth limit on purpose, so reaching it is no reason to warn.
    truncated: answer.truncated?.limit === "depth" ? null : answer.truncated,
  };
}

async function fetchLayer(query: TraceQuery, trim: Layer["trim"] = untrimmed): Promise<Layer> {
  return { query, trim, answer: trim(await fetchTrace(query), query) };
}

/** Fetches the causal paths from one node to another or, if there are none, the other way. */
async function fetchPaths(view: View, from: string, to: string): Promise<Layer> {
  const trim = (answer: Answer): Answer => ({ ...answer, roots: [] });
  const direct = await fetchLayer(pathQuery(view, from, to), trim);
  if (direct.answer.nodes.length > 0) return direct;
  const reverse = await fetchLayer(pathQuery(view, to, from), trim);
  // If neither search found a path, the user must still learn that the first was cut short.
  return reverse.answer.nodes.length === 0 && direct.answer.truncated ? direct : reverse;
}

/** Describes the outcome of a search for paths, or of an expansion that added nothing. */
function describeOutcome(step: Step, { merged, addedIds, path }: ReplayResult): string | undefined {
  const name = (id: string): string => (merged.nodes.has(id) ? nameOf(merged.nodes.get(id)!) : id);
  if (step.kind === "path") {
    const ends = `${name(step.node)} and ${name(step.other)}`;
    return `${path ? "Showing the paths" : "No causal path was found"} between ${ends}.`;
  }
  if ((step.kind !== "back" && step.kind !== "forward") || addedIds.length > 0) return undefined;
  const neighbours = step.kind === "back" ? "causes" : "effects";
  const hasFolds = merged.folds.some((fold) => fold.node === step.node);
  return `${name(step.node)} has no further ${neighbours}${hasFolds ? " outside its folds" : ""}.`;
}

/** Replays a view. `savedAnswer` replaces the initial queries if the store has lost the target. */
export async function replay(view: View, savedAnswer?: Answer): Promise<ReplayResult> {
  const initial = initialQueries(view);
  const layers: Layer[] = savedAnswer
    ? [{ query: initial[0]!, answer: savedAnswer, trim: untrimmed }]
    : await Promise.all(initial.map((query) => fetchLayer(query)));
  const answers = (): Answer[] => layers.map((layer) => layer.answer);
  let merged = mergeAnswers(answers());
  let layout = initialLayout(answers(), merged);
  const hidden = new Set<string>();
  const pinned = new Set<string>();
  const initialFrontiers = merged.truncations.map(({ direction, frontier }) => ({
    direction,
    ids: new Set(frontier),
  }));
  let addedIds: string[] = [];
  let path: Graph | undefined;

  for (const step of view.steps) {
    addedIds = [];
    path = undefined;
    switch (step.kind) {
      case "hide":
        hidden.add(step.node);
        continue;
      case "unhide":
        hidden.clear();
        continue;
      case "pin":
        pinned.add(step.node);
        layout = moveNode(layout, step.node, step);
        continue;
      case "unpin":
        pinned.delete(step.node);
        continue;
      case "open":
        for (const [index, { query, answer, trim }] of layers.entries()) {
          if (!answer.folds?.some((fold) => fold.id === step.fold)) continue;
          layers[index] = await fetchLayer(withFoldOpened(query, step.fold), trim);
        }
        break;
      case "path": {
        const layer = await fetchPaths(view, step.node, step.other);
        layers.push(layer);
        if (layer.answer.nodes.length > 0) path = mergeAnswers([layer.answer]);
        break;
      }
      case "back":
      case "forward": {
        const trim: Layer["trim"] = (answer, { params }) =>
          trimToNeighbours(answer, step.node, params.open ?? []);
        layers.push(await fetchLayer(neighboursQuery(view, step), trim));
        break;
      }
    }

    // Only the steps that have changed `layers` get here.
    const previousNodes = merged.nodes;
    merged = mergeAnswers(answers());
    addedIds = [...merged.nodes.keys()].filter((id) => !previousNodes.has(id));
    layout = extendLayout(layout, merged);
    for (const { direction, ids } of initialFrontiers) {
      if (step.kind !== direction || !ids.has(step.node)) continue;
      ids.delete(step.node);
      for (const id of addedIds) ids.add(id);
    }
  }

  const laterTruncations = merged.truncations.slice(initialFrontiers.length);
  const frontier = new Set([
    ...initialFrontiers.flatMap(({ ids }) => [...ids]),
    ...laterTruncations.flatMap((truncation) => truncation.frontier),
  ]);
  const queries = layers.slice(0, initial.length).map((layer) => layer.query);
  const result = { merged, layout, queries, hidden, pinned, frontier, addedIds, path };
  const lastStep = view.steps.at(-1);
  return { ...result, statusMessage: lastStep && describeOutcome(lastStep, result) };
}

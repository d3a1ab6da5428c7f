// Builds the trace queries that a view needs, and sends them to the server.

import type { paths } from "../../schema";
import { api, queryClient, unwrap } from "../api/client";
import type { Answer } from "../api/types";
import type { Step, View } from "./view";

type Route = "back" | "forward" | "story" | "path";
type Params<R extends Route> = paths[`/api/v1/trace/${R}`]["get"]["parameters"]["query"];

/** One request to a route under `/api/v1/trace/`. */
export type TraceQuery = { [R in Route]: { route: R; params: Params<R> } }[Route];
export type ExportFormat = NonNullable<Params<"back">["format"]>;

/** The number of nodes that the full view requests in each direction, unless the URL sets one. */
export const DEFAULT_MAX_NODES = 5000;
/** The number of nodes that the full view requests when a node is expanded. */
const MAX_NEIGHBOURS = 200;

function request<P extends "json" | "blob">({ route, params }: TraceQuery, parseAs: P) {
  // The casts are safe because all four routes have the same type of response.
  const query = params as Params<"back">;
  return unwrap(api.GET(`/api/v1/trace/${route as "back"}`, { params: { query }, parseAs }));
}

/**
 * Runs a query. Its answer stays cached until the trace page drops it, so that taking a step does
 * not change the rest of the graph, even if the store has grown.
 */
export function fetchTrace(query: TraceQuery): Promise<Answer> {
  return queryClient.fetchQuery({
    queryKey: ["trace", query],
    queryFn: () => request(query, "json"),
    staleTime: Infinity,
    gcTime: Infinity,
  });
}

export function fetchExport(query: TraceQuery, format: ExportFormat): Promise<Blob> {
  return request({ ...query, params: { ...query.params, format } } as TraceQuery, "blob");
}

export function withFoldOpened(query: TraceQuery, foldId: string): TraceQuery {
  const open = [...(query.params.open ?? []), foldId];
  return { ...query, params: { ...query.params, open } } as TraceQuery;
}

/** Returns the queries that a view starts from: one, or two for a full view in both directions. */
export function initialQueries(view: View): TraceQuery[] {
  const { target = "", host, container, granularity, direction, at, since } = view;
  const defaultMaxNodes = view.view === "full" ? DEFAULT_MAX_NODES : undefined;
  const maxNodes = Number(view["max-nodes"]) || defaultMaxNodes;
  const params = { target, host, container, granularity, view: view.view, "max-nodes": maxNodes };
  const back: TraceQuery = { route: "back", params: { ...params, at } };
  const forward: TraceQuery = { route: "forward", params: { ...params, since } };
  if (direction !== "both") return [direction === "back" ? back : forward];
  return view.view === "story" ? [{ route: "story", params: { ...params, at } }] : [back, forward];
}

/**
 * Returns the query for a node's direct causes or effects. In a story it goes one edge further, to
 * see through a folded fork or pipe.
 */
export function neighboursQuery(view: View, step: Step & { kind: "back" | "forward" }): TraceQuery {
  const limits = view.view === "story" ? { depth: 2 } : { depth: 1, "max-nodes": MAX_NEIGHBOURS };
  const params = { target: `id:${step.node}`, granularity: view.granularity, view: view.view };
  return step.kind === "back"
    ? { route: "back", params: { ...params, ...limits, at: step.time } }
    : { route: "forward", params: { ...params, ...limits, since: step.time } };
}

/** Returns the query for the causal paths from one node to another, given by their ids. */
export function pathQuery({ granularity, view }: View, from: string, to: string): TraceQuery {
  return { route: "path", params: { from: `id:${from}`, to: `id:${to}`, granularity, view } };
}

// The traces that a view needs from the server.
import { api, body, queries } from "../api/client";
import type { paths } from "../../schema";
import type { Answer } from "../api/types";
import type { Step, View } from "./view";

type Route = "back" | "forward" | "story" | "path";
type Query<R extends Route> = paths[`/api/v1/trace/${R}`]["get"]["parameters"]["query"];

export type Question = { [R in Route]: { route: R; query: Query<R> } }[Route];
export type Format = NonNullable<Query<"back">["format"]>;

/** Of the full view, in each direction. */
export const USUAL_MAX_NODES = 5000;
const MAX_NEIGHBOURS = 200;
/** An answer is kept while its trace is open, so that one step does not change the rest. */
const KEPT = { staleTime: Infinity, gcTime: Infinity };

function get<P extends "json" | "blob">({ route, query }: Question, parseAs: P) {
  // The four routes have one kind of answer.
  const params = { query: query as Query<"back"> };
  return body(api.GET(`/api/v1/trace/${route as "back"}`, { params, parseAs }));
}

export function ask(question: Question): Promise<Answer> {
  return queries.fetchQuery({
    queryKey: ["trace", question],
    queryFn: () => get(question, "json"),
    ...KEPT,
  });
}

export function exported(question: Question, format: Format): Promise<Blob> {
  return get({ ...question, query: { ...question.query, format } } as Question, "blob");
}

export function withOpen(question: Question, fold: string): Question {
  const open = [...(question.query.open ?? []), fold];
  return { ...question, query: { ...question.query, open } } as Question;
}

/** The full view in both directions takes two. */
export function firstQuestions(view: View): Question[] {
  const { target = "", host, container, granularity, direction, at, since } = view;
  const usual = view.view === "full" ? USUAL_MAX_NODES : undefined;
  const most = Number(view["max-nodes"]) || usual;
  const query = { target, host, container, granularity, view: view.view, "max-nodes": most };
  const back: Question = { route: "back", query: { ...query, at } };
  const forward: Question = { route: "forward", query: { ...query, since } };
  if (direction !== "both") return [direction === "back" ? back : forward];
  return view.view === "story" ? [{ route: "story", query: { ...query, at } }] : [back, forward];
}

/** A story looks one edge further, to see through a fork or a pipe. */
export function neighbours(view: View, step: Step & { kind: "back" | "forward" }): Question {
  const reach = view.view === "story" ? { depth: 2 } : { depth: 1, "max-nodes": MAX_NEIGHBOURS };
  const query = { target: `id:${step.node}`, granularity: view.granularity, view: view.view };
  return step.kind === "back"
    ? { route: "back", query: { ...query, ...reach, at: step.time } }
    : { route: "forward", query: { ...query, ...reach, since: step.time } };
}

export function pathBetween({ granularity, view }: View, from: string, to: string): Question {
  return { route: "path", query: { from: `id:${from}`, to: `id:${to}`, granularity, view } };
}

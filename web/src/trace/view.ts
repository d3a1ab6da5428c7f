// The state of the trace page, as it is stored in the URL: what is traced, the steps that the user
// has taken since, and what is open and selected. Every change is a navigation. `docs/explorer.md`
// lists the parameters.

import { type HistoryMode, navigate, toQueryString } from "../navigation";

/** The parameters that have a fixed set of values. The first value is the default. */
const ENUM_PARAMS = {
  direction: ["both", "back", "forward"],
  view: ["story", "full"],
  granularity: ["process", "unit"],
  tab: ["graph", "tree", "events"],
  panel: ["story", "details", "case"],
} as const;

const TEXT_PARAMS = [
  // These say what is traced.
  "target",
  "host",
  "container",
  "at",
  "since",
  "max-nodes",
  // These are the ids of an alert and of an investigation.
  "alert",
  "case",
  // These are the time range chosen on the timeline, the selection and the graph's camera.
  "from",
  "until",
  "select",
  "camera",
] as const;

/**
 * One action on the graph that can be undone. `open` opens a fold, `back` and `forward` expand a
 * node's causes or effects, and `path` adds the causal paths between two nodes.
 */
export type Step =
  | { kind: "open"; fold: string }
  | { kind: "back" | "forward"; node: string; time?: string }
  | { kind: "path"; node: string; other: string }
  | { kind: "hide" | "unpin"; node: string }
  | { kind: "pin"; node: string; x: number; y: number }
  | { kind: "unhide" };

/** The parsed URL of a trace page. Its fields have the names of the URL's parameters. */
export type View = { [Name in keyof typeof ENUM_PARAMS]: (typeof ENUM_PARAMS)[Name][number] } & {
  [Name in (typeof TEXT_PARAMS)[number]]?: string;
} & { steps: Step[] };

/** Parses the value of one `do` parameter. An unknown kind of step gives an empty list. */
function parseStep(text: string): Step[] {
  const [kind, node = "", second, third] = text.split(",");
  switch (kind) {
    case "open":
      return [{ kind, fold: node }];
    case "back":
    case "forward":
      return [{ kind, node, time: second }];
    case "path":
      return [{ kind, node, other: second ?? "" }];
    case "hide":
    case "unpin":
      return [{ kind, node }];
    case "pin":
      return [{ kind, node, x: Number(second) || 0, y: Number(third) || 0 }];
    case "unhide":
      return [{ kind }];
    default:
      return [];
  }
}

function formatStep(step: Step): string {
  const { kind, fold, node, time, other, x, y } = step as Record<string, string | number>;
  return [kind, fold, node, time, other, x, y].filter((part) => part !== undefined).join(",");
}

export function parseView(queryString: string): View {
  const params = new URLSearchParams(queryString);
  const enums = Object.entries(ENUM_PARAMS).map(([name, values]) => [
    name,
    values.find((value) => value === params.get(name)) ?? values[0],
  ]);
  const texts = TEXT_PARAMS.map((name) => [name, params.get(name) || undefined]);
  const steps = params.getAll("do").flatMap(parseStep);
  return Object.fromEntries([...texts, ...enums, ["steps", steps]]) as View;
}

/** Returns the query string of a view, without the parameters that have their default values. */
export function viewUrl({ steps = [], ...view }: Partial<View>): string {
  const isDefault = (name: string, value?: string): boolean =>
    name in ENUM_PARAMS && ENUM_PARAMS[name as keyof typeof ENUM_PARAMS][0] === value;
  const params = Object.entries(view).filter(([name, value]) => !isDefault(name, value));
  return toQueryString({ ...Object.fromEntries(params), do: steps.map(formatStep) });
}

/** Navigates to the current view with some fields changed. */
export function updateView(changes: Partial<View>, mode: HistoryMode = "push"): void {
  navigate(viewUrl({ ...parseView(location.search), ...changes }), mode);
}

/** Changes what is traced. The steps, camera and time range of the old trace are dropped. */
export function changeQuery(changes: Partial<View>): void {
  updateView({ steps: [], camera: undefined, from: undefined, until: undefined, ...changes });
}

export function addStep(step: Step): void {
  updateView({ steps: [...parseView(location.search).steps, step] });
}

export function undoStep(): void {
  const { steps } = parseView(location.search);
  if (steps.length > 0) updateView({ steps: steps.slice(0, -1) });
}

/** Selects a node by its id or a link by its key, and optionally opens a side panel. */
export function select(key: string | undefined, panel?: View["panel"]): void {
  updateView({ select: key, ...(panel && { panel }) }, "replace");
}

/** Returns the URL of a new trace from a node. */
export function storyUrl(id: string): string {
  return viewUrl({ target: `id:${id}` });
}

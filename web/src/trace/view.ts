// All that is on a trace's page, as the address holds it. `docs/explorer.md` lists the fields.
import { address, go } from "../address";

const CHOICES = {
  direction: ["both", "back", "forward"],
  view: ["story", "full"],
  granularity: ["process", "unit"],
  tab: ["graph", "tree", "events"],
  panel: ["story", "details", "case"],
} as const;

const TEXTS = [
  ...["target", "host", "container", "at", "since", "max-nodes", "alert", "case"],
  ...["from", "until", "select", "camera"],
] as const;

export type Step =
  | { kind: "open"; fold: string }
  | { kind: "back" | "forward"; node: string; time?: string }
  | { kind: "path"; node: string; other: string }
  | { kind: "hide" | "unpin"; node: string }
  | { kind: "pin"; node: string; x: number; y: number }
  | { kind: "unhide" };

export type View = { [Name in keyof typeof CHOICES]: (typeof CHOICES)[Name][number] } & {
  [Name in (typeof TEXTS)[number]]?: string;
} & { steps: Step[] };

function readStep(text: string): Step[] {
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

function writeStep(step: Step): string {
  const { kind, fold, node, time, other, x, y } = step as Record<string, string | number>;
  return [kind, fold, node, time, other, x, y].filter((part) => part !== undefined).join(",");
}

export function readView(search: string): View {
  const fields = new URLSearchParams(search);
  const chosen = Object.entries(CHOICES).map(([name, values]) => [
    name,
    values.find((value) => value === fields.get(name)) ?? values[0],
  ]);
  const texts = TEXTS.map((name) => [name, fields.get(name) || undefined]);
  const steps = fields.getAll("do").flatMap(readStep);
  return Object.fromEntries([...texts, ...chosen, ["steps", steps]]) as View;
}

export function writeView({ steps = [], ...view }: Partial<View>): string {
  const isUsual = (name: string, value?: string): boolean =>
    name in CHOICES && CHOICES[name as keyof typeof CHOICES][0] === value;
  const fields = Object.entries(view).filter(([name, value]) => !isUsual(name, value));
  return address({ ...Object.fromEntries(fields), do: steps.map(writeStep) });
}

export function change(changes: Partial<View>, how: "push" | "replace" = "push"): void {
  go(writeView({ ...readView(location.search), ...changes }), how);
}

/** Asks another question, to which the old one's steps do not apply. */
export function askAgain(changes: Partial<View>): void {
  change({ steps: [], camera: undefined, from: undefined, until: undefined, ...changes });
}

export function take(step: Step): void {
  change({ steps: [...readView(location.search).steps, step] });
}

export function undo(): void {
  const { steps } = readView(location.search);
  if (steps.length > 0) change({ steps: steps.slice(0, -1) });
}

/** A node's id, or a link's key. */
export function select(key: string | undefined, panel?: View["panel"]): void {
  change({ select: key, ...(panel && { panel }) }, "replace");
}

export function storyOf(id: string): string {
  return writeView({ target: `id:${id}` });
}

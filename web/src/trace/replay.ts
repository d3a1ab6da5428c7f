// Takes a view's steps one by one. The same address thus gives the same picture.
import type { Answer } from "../api/types";
import { arrange, grow, type Layout, moved } from "../graph/layout";
import { nameOf } from "./names";
import { ask, firstQuestions, neighbours, pathBetween, type Question, withOpen } from "./question";
import { around, type Graph, merge, type Scene } from "./scene";
import type { Step, View } from "./view";

interface Layer {
  question: Question;
  answer: Answer;
  /** Keeps what is wanted of an answer. */
  trim: (answer: Answer, question: Question) => Answer;
}

export interface Replayed {
  scene: Scene;
  layout: Layout;
  /** The first ones, with the folds that were opened in them. */
  questions: Question[];
  hidden: Set<string>;
  pinned: Set<string>;
  /** The nodes at which a trace was cut short. Expanding one passes that on to its neighbours. */
  frontier: Set<string>;
  /** What the last step has found, and said of itself. */
  fresh: string[];
  path?: Graph;
  remark?: string;
}

const layouts = new WeakMap<Answer, Map<Answer | undefined, Layout>>();

function firstLayout([first, second]: Answer[], scene: Scene): Layout {
  const known = layouts.get(first!) ?? new Map<Answer | undefined, Layout>();
  layouts.set(first!, known.set(second, known.get(second) ?? arrange(scene)));
  return known.get(second)!;
}

async function layer(question: Question, trim: Layer["trim"] = (it) => it): Promise<Layer> {
  return { question, trim, answer: trim(await ask(question), question) };
}

async function findPath(view: View, from: string, to: string): Promise<Layer> {
  const trim = (answer: Answer): Answer => ({ ...answer, roots: [] });
  const found = await layer(pathBetween(view, from, to), trim);
  if (found.answer.nodes.length > 0) return found;
  const other = await layer(pathBetween(view, to, from), trim);
  return other.answer.nodes.length === 0 && found.answer.truncated ? found : other;
}

function remarkOn(step: Step, { scene, fresh, path }: Replayed): string | undefined {
  const name = (id: string): string => (scene.nodes.has(id) ? nameOf(scene.nodes.get(id)!) : id);
  if (step.kind === "path") {
    const ends = `${name(step.node)} and ${name(step.other)}`;
    return `${path ? "Showing the paths" : "No causal path was found"} between ${ends}.`;
  }
  if ((step.kind !== "back" && step.kind !== "forward") || fresh.length > 0) return undefined;
  const what = step.kind === "back" ? "causes" : "effects";
  const isFolded = scene.folds.some((fold) => fold.node === step.node);
  return `${name(step.node)} has no further ${what}${isFolded ? " outside its folds" : ""}.`;
}

/** `kept` stands in for the first answer, if the store no longer has it. */
export async function replay(view: View, kept?: Answer): Promise<Replayed> {
  const first = firstQuestions(view);
  const layers = kept
    ? [{ question: first[0]!, answer: kept, trim: (it: Answer) => it }]
    : await Promise.all(first.map((question) => layer(question)));
  const answers = (): Answer[] => layers.map((it) => it.answer);
  let scene = merge(answers());
  let layout = firstLayout(answers(), scene);
  const [hidden, pinned] = [new Set<string>(), new Set<string>()];
  const stops = scene.cuts.map((cut) => ({ way: cut.direction, ids: new Set(cut.frontier) }));
  let [fresh, path]: [string[], Graph | undefined] = [[], undefined];

  for (const step of view.steps) {
    [fresh, path] = [[], undefined];
    switch (step.kind) {
      case "hide":
        hidden.add(step.node);
        continue;
      case "unhide":
        hidden.clear();
        continue;
      case "pin":
        pinned.add(step.node);
        layout = moved(layout, step.node, step);
        continue;
      case "unpin":
        pinned.delete(step.node);
        continue;
      case "open":
        for (const [at, { question, answer, trim }] of layers.entries()) {
          if (!answer.folds?.some((fold) => fold.id === step.fold)) continue;
          layers[at] = await layer(withOpen(question, step.fold), trim);
        }
        break;
      case "path":
        layers.push(await findPath(view, step.node, step.other));
        path = Array.of(merge(answers().slice(-1))).find((found) => found.nodes.size > 0);
        break;
      default:
        layers.push(
          await layer(neighbours(view, step), (answer, { query }) =>
            around(answer, step.node, query.open ?? []),
          ),
        );
    }
    const before = scene.nodes;
    scene = merge(answers());
    fresh = [...scene.nodes.keys()].filter((id) => !before.has(id));
    layout = grow(layout, scene);
    for (const { way, ids } of stops) {
      if (step.kind === way && ids.delete(step.node)) fresh.forEach((id) => ids.add(id));
    }
  }
  const later = scene.cuts.slice(stops.length).flatMap((cut) => cut.frontier);
  const frontier = new Set([...stops.flatMap(({ ids }) => [...ids]), ...later]);
  const questions = layers.slice(0, first.length).map((it) => it.question);
  const [replayed, last] = [
    { scene, layout, questions, hidden, pinned, frontier, fresh, path },
    view.steps.at(-1),
  ];
  return { ...replayed, remark: last && remarkOn(last, replayed) };
}

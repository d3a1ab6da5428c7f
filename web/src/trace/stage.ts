import { useMemo, useState } from "react";
import { count } from "../text";
import type { Replayed } from "./replay";
import { during, type Graph, without } from "./scene";
import { select, take, type View } from "./view";

/** What the parts of a trace's page share. */
export interface Stage extends Replayed {
  view: View;
  /** Without the hidden nodes, and then without what lies outside the chosen time. */
  unhidden: Graph;
  shown: Graph;
  /** The node from which a path is being looked for. */
  pathStart?: string;
  startPath: (id?: string) => void;
  /** A node or a link was clicked. */
  choose: (key: string) => void;
}

export function useStage(view: View, replayed?: Replayed): Stage | undefined {
  const [start, startPath] = useState<string>();
  const graphs = useMemo(() => {
    if (!replayed) return undefined;
    const { scene, hidden, pinned } = replayed;
    const unhidden = without(scene, hidden);
    return {
      unhidden,
      shown: during(unhidden, new Set([...scene.roots, ...pinned]), view.from, view.until),
    };
  }, [replayed, view.from, view.until]);
  if (!replayed || !graphs) return undefined;

  const { scene, path, fresh } = replayed;
  const pathStart = scene.nodes.get(start ?? "")?.id;
  const choose = (key: string): void => {
    startPath(undefined);
    if (pathStart && pathStart !== key && scene.nodes.has(key)) {
      take({ kind: "path", node: pathStart, other: key });
    }
    select(key, "details");
  };
  const unseen = (path ? [...path.nodes.keys()] : fresh).filter(
    (id) => !graphs.shown.nodes.has(id),
  );
  const warning = `${count(unseen.length, "node that was found is", "nodes that were found are")} hidden, or outside the chosen time.`;
  const remark = [replayed.remark, unseen.length > 0 && warning].filter(Boolean).join(" ");
  return { ...replayed, ...graphs, view, remark, pathStart, startPath, choose };
}

import { type ReactNode, useEffect } from "react";
import type { Enriched } from "../api/types";
import { Canvas } from "../graph/Canvas";
import { Events } from "../panels/Events";
import { Side } from "../panels/Side";
import { Tree } from "../panels/Tree";
import { Timeline } from "../time/Timeline";
import { isTyping } from "../ui/focus";
import { Loading } from "../ui/States";
import { Caveats } from "./Caveats";
import { nameOf } from "./names";
import type { Stage } from "./stage";
import { undo } from "./view";

const TABS = { graph: Canvas, tree: Tree, events: Events };

type Props = { stage: Stage; alert?: Enriched; isBusy: boolean };

export function Workbench({ stage, alert, isBusy }: Props): ReactNode {
  const { view, scene, remark, pathStart, startPath } = stage;
  useEffect(() => {
    const press = (event: KeyboardEvent): void => {
      if (event.key === "Escape") startPath(undefined);
      if (event.key === "z" && (event.ctrlKey || event.metaKey) && !isTyping(event)) undo();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, [startPath]);

  const [Tab, start] = [TABS[view.tab], scene.nodes.get(pathStart ?? "")];
  const said = start
    ? `Choose the other end of a path from ${nameOf(start)}. Esc cancels.`
    : remark;
  return (
    <div className="workbench">
      <div className="work">
        <Caveats stage={stage} />
        <div className="surface">
          <Tab stage={stage} />
          <div className="remark" role="status">
            {isBusy ? <Loading>Tracing…</Loading> : said && <p>{said}</p>}
          </div>
        </div>
        <Timeline stage={stage} />
      </div>
      <Side stage={stage} alert={alert} />
    </div>
  );
}

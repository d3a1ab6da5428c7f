// The body of the trace page: the caveats, the graph or one of the tables, the timeline and the
// side panel.

import { type ReactNode, useEffect } from "react";
import type { EnrichedAlert } from "../api/types";
import { Canvas } from "../graph/Canvas";
import { EventTable } from "../panels/EventTable";
import { ProcessTree } from "../panels/ProcessTree";
import { SidePanel } from "../panels/SidePanel";
import { Timeline } from "../time/Timeline";
import { isTyping } from "../ui/focus";
import { Loading } from "../ui/States";
import { Caveats } from "./Caveats";
import { nameOf } from "./labels";
import type { TraceState } from "./state";
import { undoStep } from "./view";

const TABS = { graph: Canvas, tree: ProcessTree, events: EventTable };

type Props = { trace: TraceState; alert?: EnrichedAlert; isBusy: boolean };

export function Workbench({ trace, alert, isBusy }: Props): ReactNode {
  const { view, merged, statusMessage, pathStart, startPath } = trace;
  useEffect(() => {
    const onKeyDown = (event: KeyboardEvent): void => {
      if (event.key === "Escape") startPath(undefined);
      if (event.key === "z" && (event.ctrlKey || event.metaKey) && !isTyping(event)) undoStep();
    };
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, [startPath]);

  const Tab = TABS[view.tab];
  const pathStartNode = merged.nodes.get(pathStart ?? "");
  const message = pathStartNode
    ? `Choose the other end of a path from ${nameOf(pathStartNode)}. Esc cancels.`
    : statusMessage;
  return (
    <div className="workbench">
      <div className="workbench-main">
        <Caveats trace={trace} />
        <div className="surface">
          <Tab trace={trace} />
          <div className="status-message" role="status">
            {isBusy ? <Loading>Tracing…</Loading> : message && <p>{message}</p>}
          </div>
        </div>
        <Timeline trace={trace} />
      </div>
      <SidePanel trace={trace} alert={alert} />
    </div>
  );
}

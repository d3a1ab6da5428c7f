import { Link2, Undo2 } from "lucide-react";
import type { ReactNode } from "react";
import { Choice, Copy } from "../ui/Controls";
import { askAgain, change, undo, type View } from "./view";

export function Toolbar({ view, children }: { view: View; children?: ReactNode }): ReactNode {
  return (
    <div className="toolbar">
      <Choice
        look="tabs"
        label="Shown as"
        value={view.tab}
        of={{ graph: "Graph", tree: "Process tree", events: "Events" }}
        set={(tab) => change({ tab }, "replace")}
      />
      <span className="grow" />
      <Choice
        label="Direction"
        value={view.direction}
        of={{ back: "Causes", both: "Both", forward: "Effects" }}
        set={(direction) => askAgain({ direction })}
      />
      <Choice
        label="View"
        value={view.view}
        of={{ story: "Story", full: "Full" }}
        set={(chosen) => askAgain({ view: chosen, "max-nodes": undefined })}
      />
      <Choice
        label="Granularity"
        value={view.granularity}
        of={{ process: "Processes", unit: "Units" }}
        set={(granularity) => askAgain({ granularity })}
      />
      <span className="grow" />
      <button onClick={undo} disabled={view.steps.length === 0}>
        <Undo2 /> Undo
      </button>
      {children}
      <Copy what="a link to this view" text={() => location.href} icon={Link2} />
    </div>
  );
}

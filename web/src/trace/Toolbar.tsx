// The toolbar of the trace page, which chooses what is traced and how it is shown.

import { Link2, Undo2 } from "lucide-react";
import type { ReactNode } from "react";
import { CopyButton, RadioGroup } from "../ui/Controls";
import { changeQuery, undoStep, updateView, type View } from "./view";

export function Toolbar({ view, children }: { view: View; children?: ReactNode }): ReactNode {
  return (
    <div className="toolbar">
      <RadioGroup
        variant="tabs"
        label="Shown as"
        value={view.tab}
        options={{ graph: "Graph", tree: "Process tree", events: "Events" }}
        onChange={(tab) => updateView({ tab }, "replace")}
      />
      <span className="grow" />
      <RadioGroup
        label="Direction"
        value={view.direction}
        options={{ back: "Causes", both: "Both", forward: "Effects" }}
        onChange={(direction) => changeQuery({ direction })}
      />
      <RadioGroup
        label="View"
        value={view.view}
        options={{ story: "Story", full: "Full" }}
        onChange={(chosen) => changeQuery({ view: chosen, "max-nodes": undefined })}
      />
      <RadioGroup
        label="Granularity"
        value={view.granularity}
        options={{ process: "Processes", unit: "Units" }}
        onChange={(granularity) => changeQuery({ granularity })}
      />
      <span className="grow" />
      <button onClick={undoStep} disabled={view.steps.length === 0}>
        <Undo2 /> Undo
      </button>
      {children}
      <CopyButton subject="a link to this view" text={() => location.href} icon={Link2} />
    </div>
  );
}

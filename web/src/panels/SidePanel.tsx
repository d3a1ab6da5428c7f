// The panel beside the graph, with tabs for the narrative, the selection's details and the case.

import type { ReactNode } from "react";
import type { EnrichedAlert } from "../api/types";
import type { TraceState } from "../trace/state";
import { updateView } from "../trace/view";
import { RadioGroup } from "../ui/Controls";
import { Empty } from "../ui/States";
import { CasePanel } from "./CasePanel";
import { LinkDetails } from "./LinkDetails";
import { NarrativePanel } from "./NarrativePanel";
import { NodeDetails } from "./NodeDetails";

function Details({ trace }: { trace: TraceState }): ReactNode {
  const key = trace.view.select ?? "";
  const node = trace.merged.nodes.get(key);
  const link = trace.merged.links.get(key);
  if (node) return <NodeDetails key={key} trace={trace} node={node} />;
  if (link) return <LinkDetails key={key} trace={trace} link={link} />;
  return <Empty>Choose a node or a line to see what is known of it.</Empty>;
}

export function SidePanel({
  trace,
  alert,
}: {
  trace: TraceState;
  alert?: EnrichedAlert;
}): ReactNode {
  const { panel, select } = trace.view;
  return (
    <aside className="side" aria-label="About the trace">
      <RadioGroup
        variant="tabs"
        label="Panel"
        value={panel}
        options={{ story: "In words", details: "Details", case: "Case" }}
        onChange={(chosen) => updateView({ panel: chosen }, "replace")}
      />
      <div className="scroll" key={panel === "details" ? select : panel} tabIndex={0}>
        {panel === "story" && <NarrativePanel trace={trace} />}
        {panel === "details" && <Details trace={trace} />}
        {panel === "case" && <CasePanel trace={trace} alert={alert} />}
      </div>
    </aside>
  );
}

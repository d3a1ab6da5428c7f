// Chips that say what a trace may be missing: truncation, gaps, blind spots and the state of the
// seals. Each opens a list of details. The home and search pages use some of them too.

import {
  CircleCheck,
  EyeOff,
  Info,
  type LucideIcon,
  Scissors,
  ShieldAlert,
  ShieldCheck,
  ShieldOff,
  TriangleAlert,
  X,
} from "lucide-react";
import type { ReactNode } from "react";
import type { HostSeal } from "../api/types";
import { timeZone } from "../preferences";
import { capitalize, pluralize } from "../text";
import { formatTime } from "../time/format";
import { Popover } from "../ui/Controls";
import { Paged } from "../ui/Paged";
import {
  describeBlindSpot,
  describeGap,
  describeNodeCounts,
  describeSeal,
  describeTruncation,
} from "./caveatText";
import { DEFAULT_MAX_NODES } from "./queries";
import type { TraceState } from "./state";
import { addStep, changeQuery } from "./view";

type CaveatChipProps = {
  icon: LucideIcon;
  label: string;
  heading: string;
  items: string[];
  isWarning?: boolean;
  children?: ReactNode;
};

/** A chip that opens a list. It is not shown if the list is empty. */
function CaveatChip({
  icon: Icon,
  label,
  heading,
  items,
  isWarning,
  children,
}: CaveatChipProps): ReactNode {
  if (items.length === 0) return null;
  const buttonContent = (
    <>
      <Icon /> {label}
    </>
  );
  return (
    <Popover className={isWarning ? "chip warning" : "chip"} label={buttonContent}>
      <strong>{heading}</strong>
      <Paged items={items} pageSize={20}>
        {(shownItems) => (
          <ul>
            {shownItems.map((item, index) => (
              <li key={index}>{item}</li>
            ))}
          </ul>
        )}
      </Paged>
      {children}
    </Popover>
  );
}

export function GapsChip({ texts }: { texts: string[] }): ReactNode {
  if (texts.length === 0) {
    return (
      <span className="chip neutral">
        <CircleCheck /> No gaps
      </span>
    );
  }
  const heading = "Data that should be there may be missing";
  const label = pluralize(texts.length, "gap");
  return (
    <CaveatChip icon={TriangleAlert} label={label} heading={heading} items={texts} isWarning />
  );
}

export function BlindSpotsChip({ texts }: { texts: string[] }): ReactNode {
  const label = pluralize(texts.length, "blind spot");
  return (
    <CaveatChip icon={EyeOff} label={label} heading="What the recordings never saw" items={texts} />
  );
}

export function SealsChip({ seals }: { seals: HostSeal[] }): ReactNode {
  const zone = timeZone.use();
  const hasState = (state: HostSeal["state"]): boolean =>
    seals.some((seal) => seal.state === state || seal.imports?.state === state);
  // The chip shows the worst state of any host.
  let icon = ShieldOff;
  let label: string;
  if (hasState("failed")) {
    icon = ShieldAlert;
    label = "Seal failed";
  } else if (hasState("unsealed")) {
    label = seals.some((seal) => seal.verified_sessions > 0) ? "Partly sealed" : "Unsealed";
  } else if (hasState("unchecked")) {
    label = "Seal unchecked";
  } else {
    icon = ShieldCheck;
    label = "Seal verified";
  }
  const heading = "Whether the records are as the kernel wrote them";
  return (
    <CaveatChip
      icon={icon}
      label={label}
      heading={heading}
      items={seals.map((seal) => describeSeal(seal, zone))}
      isWarning={hasState("failed")}
    />
  );
}

/** The strip above the graph, with the chips, the trace's time bounds and the node counts. */
export function Caveats({ trace }: { trace: TraceState }): ReactNode {
  const { merged, view, hidden } = trace;
  const zone = timeZone.use();
  const raisedMaxNodes = 4 * (Number(view["max-nodes"]) || DEFAULT_MAX_NODES);
  const urlParams = new URLSearchParams(location.search);
  return (
    <div className="caveats">
      <CaveatChip
        icon={Scissors}
        label="Cut short"
        heading="This is not the whole trace"
        items={merged.truncations.map(describeTruncation)}
        isWarning
      >
        <p>Expand the nodes that are marked “more”, or narrow the time and trace again.</p>
        {merged.truncations.some((truncation) => truncation.limit === "max-nodes") && (
          <button onClick={() => changeQuery({ "max-nodes": String(raisedMaxNodes) })}>
            Trace up to {pluralize(raisedMaxNodes, "node")}
          </button>
        )}
      </CaveatChip>
      <GapsChip texts={merged.gaps.map((gap) => describeGap(gap, zone))} />
      <BlindSpotsChip texts={merged.blindSpots.map(describeBlindSpot)} />
      <SealsChip seals={merged.seals} />
      <CaveatChip
        icon={Info}
        label={pluralize(merged.notes.length, "note")}
        heading="About this trace"
        items={merged.notes.map((note) => `${capitalize(note)}.`)}
      />
      {(["since", "at"] as const).map(
        (bound) =>
          urlParams.get(bound) &&
          trace.queries.some(({ params }) => bound in params) && (
            <button
              key={bound}
              className="chip"
              onClick={() => changeQuery({ [bound]: undefined })}
            >
              {bound === "at" ? "As of" : "Since"} {formatTime(view[bound]!, zone, "clock")}
              <X aria-label="remove" />
            </button>
          ),
      )}
      <span className="grow" />
      <span className="muted">{describeNodeCounts(trace).join(" · ")}</span>
      {hidden.size > 0 && (
        <button className="chip" onClick={() => addStep({ kind: "unhide" })}>
          Show hidden
        </button>
      )}
    </div>
  );
}

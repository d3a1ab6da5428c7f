import { useMutation } from "@tanstack/react-query";
import { Upload } from "lucide-react";
import { type ReactNode, useEffect, useState } from "react";
import { api, body, queries } from "../api/client";
import type { Imported } from "../api/types";
import { visible } from "../api/visible";
import { count } from "../text";
import { Failure, Loading } from "../ui/States";

const SETTINGS = [
  ["host", "Host", "as the log says"],
  ["timezone", "Time zone", "for ausearch -i"],
  ["date-order", "Date order", "dmy, mdy or ymd"],
] as const;

type Settings = Partial<Record<(typeof SETTINGS)[number][0], string>>;
type Outcome = { name: string; result: Imported | Error };

/** A file that is refused does not stop the others. */
async function send(files: File[], settings: Settings): Promise<Outcome[]> {
  const outcomes: Outcome[] = [];
  for (const file of files) {
    const request = api.POST("/api/v1/imports", {
      params: { query: { ...settings, more: true } },
      headers: { "Content-Type": "application/octet-stream" },
      body: file as never,
      bodySerializer: (bytes) => bytes,
    });
    outcomes.push({
      name: visible(file.name),
      result: await body(request).catch((error: Error) => error),
    });
  }
  await body(api.POST("/api/v1/imports/finish"));
  return outcomes;
}

function summary({
  format,
  hosts,
  events,
  new_events,
  skipped,
  faults,
  warnings,
}: Imported): string {
  const lines = skipped.map(
    (it) => `skipped ${count(it.count, "line")} (${it.reason}), first line ${it.lines[0]}`,
  );
  const used = `${count(events, "event")} of ${format} from ${hosts.join(", ")}, ${new_events.toLocaleString("en")} new`;
  return [used, ...lines, ...faults, ...warnings].join("; ");
}

/** Takes files that are dropped anywhere on the page. */
export function Import(): ReactNode {
  const [settings, setSettings] = useState<Settings>({});
  const [isOver, setOver] = useState(false);
  const { mutate, data, error, isPending } = useMutation({
    mutationFn: (files: File[]) => send(files, settings),
    onSettled: () => queries.invalidateQueries(),
  });
  useEffect(() => {
    const drag = (event: DragEvent): void => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setOver(event.type === "dragover");
      if (event.type === "drop") mutate([...event.dataTransfer.files]);
    };
    const kinds = ["dragover", "dragleave", "drop"] as const;
    kinds.forEach((kind) => addEventListener(kind, drag));
    return () => kinds.forEach((kind) => removeEventListener(kind, drag));
  }, [mutate]);
  return (
    <section className="card stack" aria-label="Import">
      <label className={isOver ? "drop over" : "drop"}>
        <Upload />
        <strong>Drop logs here, or choose them</strong>
        <span className="muted">
          auditd, Auditbeat, Tetragon, Tracee or Backtrail's own; plain, gzip or zstd
        </span>
        <input
          type="file"
          multiple
          onChange={({ target }) => {
            mutate([...(target.files ?? [])]);
            target.value = "";
          }}
        />
      </label>
      <div className="row">
        {SETTINGS.map(([name, label, hint]) => (
          <label key={name} className="grow">
            {label}
            <input
              placeholder={hint}
              onChange={({ target }) =>
                setSettings({ ...settings, [name]: target.value || undefined })
              }
            />
          </label>
        ))}
      </div>
      {isPending && <Loading>Importing…</Loading>}
      <Failure error={error} />
      {data?.map(({ name, result }, at) =>
        result instanceof Error ? (
          <Failure key={at} error={new Error(`${name}: ${result.message}`)} />
        ) : (
          <p key={at} className="prose" role="status">
            <strong>{name}</strong>: {summary(result)}.
          </p>
        ),
      )}
    </section>
  );
}

// The home page's form that uploads logs to import. Only admins see it.

import { useMutation } from "@tanstack/react-query";
import { Upload } from "lucide-react";
import { type ReactNode, useEffect, useState } from "react";
import { api, queryClient, unwrap } from "../api/client";
import { escapeInvisible } from "../api/escape";
import type { ImportSummary } from "../api/types";
import { pluralize } from "../text";
import { ErrorMessage, Loading } from "../ui/States";

/** The optional settings of an import. Each name is a query parameter of the upload. */
const SETTINGS = [
  { name: "host", label: "Host", hint: "as the log says" },
  { name: "timezone", label: "Time zone", hint: "for ausearch -i" },
  { name: "date-order", label: "Date order", hint: "dmy, mdy or ymd" },
] as const;

type Settings = Partial<Record<(typeof SETTINGS)[number]["name"], string>>;
type Outcome = { name: string; result: ImportSummary | Error };

/**
 * Uploads the files one by one, and then finishes the import. A file that the server refuses does
 * not stop the others.
 */
async function uploadAll(files: File[], settings: Settings): Promise<Outcome[]> {
  const outcomes: Outcome[] = [];
  for (const file of files) {
    const request = api.POST("/api/v1/imports", {
      params: { query: { ...settings, more: true } },
      headers: { "Content-Type": "application/octet-stream" },
      body: file as never,
      bodySerializer: (bytes) => bytes,
    });
    outcomes.push({
      name: escapeInvisible(file.name),
      result: await unwrap(request).catch((error: Error) => error),
    });
  }
  await unwrap(api.POST("/api/v1/imports/finish"));
  return outcomes;
}

function describeImport({
  format,
  hosts,
  events,
  new_events,
  skipped,
  faults,
  warnings,
}: ImportSummary): string {
  const skippedLines = skipped.map(
    (group) =>
      `skipped ${pluralize(group.count, "line")} (${group.reason}), first line ${group.lines[0]}`,
  );
  const imported = `${pluralize(events, "event")} of ${format} from ${hosts.join(", ")}, ${new_events.toLocaleString("en")} new`;
  return [imported, ...skippedLines, ...faults, ...warnings].join("; ");
}

/** The import form. It also takes files that are dropped anywhere on the page. */
export function Import(): ReactNode {
  const [settings, setSettings] = useState<Settings>({});
  const [isDraggedOver, setDraggedOver] = useState(false);
  const { mutate, data, error, isPending } = useMutation({
    mutationFn: (files: File[]) => uploadAll(files, settings),
    onSettled: () => queryClient.invalidateQueries(),
  });
  useEffect(() => {
    const onDrag = (event: DragEvent): void => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setDraggedOver(event.type === "dragover");
      if (event.type === "drop") mutate([...event.dataTransfer.files]);
    };
    const eventTypes = ["dragover", "dragleave", "drop"] as const;
    eventTypes.forEach((type) => addEventListener(type, onDrag));
    return () => eventTypes.forEach((type) => removeEventListener(type, onDrag));
  }, [mutate]);
  return (
    <section className="card stack" aria-label="Import">
      <label className={isDraggedOver ? "drop over" : "drop"}>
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
        {SETTINGS.map(({ name, label, hint }) => (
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
      <ErrorMessage error={error} />
      {data?.map(({ name, result }, index) =>
        result instanceof Error ? (
          <ErrorMessage key={index} error={new Error(`${name}: ${result.message}`)} />
        ) : (
          <p key={index} className="prose" role="status">
            <strong>{name}</strong>: {describeImport(result)}.
          </p>
        ),
      )}
    </section>
  );
}

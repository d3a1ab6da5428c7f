// The home page's tables of behaviour profiles: for one host, each executable's profile and the
// processes that are being checked against one.

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { api, unwrap } from "../api/client";
import { Table } from "../ui/Table";
import { REFRESH_MS } from "./lists";

type Row = [name: string, ...cells: (string | number)[]];

function CountsTable({ columns, rows }: { columns: string[]; rows: Row[] }): ReactNode {
  if (rows.length === 0) return null;
  const renderRow = ([name, ...cells]: Row, key: number): ReactNode => (
    <tr key={key}>
      <td className="recorded">{name}</td>
      {cells.map((cell, index) => (
        <td key={index} className="nowrap">
          {cell.toLocaleString("en")}
        </td>
      ))}
    </tr>
  );
  return (
    <Table className="hosts" columns={columns} items={rows} pageSize={10} renderRow={renderRow} />
  );
}

/** Shows nothing unless some host has profiles. */
export function Profiles(): ReactNode {
  const [host, setHost] = useState<string>();
  const { data } = useQuery({
    queryKey: ["profiles", host],
    queryFn: () => unwrap(api.GET("/api/v1/profiles", { params: { query: { host } } })),
    refetchInterval: REFRESH_MS,
    placeholderData: keepPreviousData,
  });
  if (!data?.host) return null;
  return (
    <section className="card" aria-label="Behaviour profiles">
      <div className="row">
        <h2>Behaviour profiles</h2>
        {data.paused && <span className="tag high">Paused</span>}
        <span className="grow" />
        <select
          aria-label="Host"
          value={data.host}
          onChange={(event) => setHost(event.target.value)}
        >
          {data.hosts.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </div>
      <CountsTable
        columns={["Executable", "State", "Calls", "Since a new pair", "Anomalies"]}
        rows={data.profiles.map((profile) => [
          profile.exe,
          profile.relapsed ? "relapsed" : profile.state,
          profile.calls,
          profile.calls_since_new_pair,
          profile.anomalies,
        ])}
      />
      <CountsTable
        columns={["Process", "State", "Calls", "In its frame", "Anomalies"]}
        rows={data.processes.map((process) => [
          `[${process.pid}] ${process.exe}`,
          process.state,
          process.calls,
          process.in_frame,
          process.anomalies,
        ])}
      />
    </section>
  );
}

// Redirects a URL that has only an investigation's id to the view that the investigation saved.

import { useQuery } from "@tanstack/react-query";
import { type ReactNode, useEffect } from "react";
import { fetchInvestigation, investigationUrl } from "../investigations";
import { navigate } from "../navigation";
import { QueryResult } from "../ui/States";

export function InvestigationRedirect({ id }: { id: string }): ReactNode {
  const query = useQuery({
    queryKey: ["saved", id],
    queryFn: () => fetchInvestigation(id),
    gcTime: 0,
  });
  useEffect(() => {
    if (query.data) navigate(investigationUrl(query.data), "replace");
  }, [query.data]);
  return <QueryResult query={query}>{() => null}</QueryResult>;
}

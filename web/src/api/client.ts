// The typed client for the REST API, and the cache of its responses. The client adds the token to
// each request, and escapes invisible characters in the JSON that it parses.

import { QueryClient } from "@tanstack/react-query";
import createClient from "openapi-fetch";
import type { components, paths } from "../../schema";
import { storedValue } from "../storage";
import { escapeInvisibleInJson } from "./escape";

/** A failed request. The status is the HTTP status, or 0 if the server could not be reached. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    detail: string,
  ) {
    super(detail);
  }
}

/** The API token. It is empty while the user is signed out. */
export const token = storedValue<string>("token", "");
/** The reason for which the server last refused the token. */
export const signInError = storedValue<string>("refusal", "", sessionStorage);

export const queryClient = new QueryClient({
  defaultOptions: {
    queries: {
      // An air-gapped browser believes that it is offline.
      networkMode: "always",
      retry: (failures, error) => error instanceof ApiError && error.status === 429 && failures < 3,
      refetchOnWindowFocus: false,
      structuralSharing: false,
    },
    mutations: { networkMode: "always" },
  },
});

/** Switches to another token, and forgets all cached responses. An empty token signs out. */
export function signIn(newToken: string, errorMessage = ""): void {
  queryClient.clear();
  signInError.set(errorMessage);
  token.set(newToken);
}

type JsonMediaType = "application/json" | "application/problem+json";

// A proxy may serve the explorer under a path of its own.
export const api = createClient<paths, JsonMediaType>({
  baseUrl: new URL(".", location.href).href,
});

api.use({
  onRequest({ request }) {
    request.headers.set("Authorization", `Bearer ${token.get()}`);
  },
  async onResponse({ response, schemaPath, options }) {
    const isJson = response.headers.get("Content-Type")?.includes("json") ?? false;
    if (!isJson || (response.ok && options.parseAs !== "json")) return response;
    // Error messages and analysts' notes may have several lines.
    const keepNewlines = !response.ok || schemaPath.includes("/investigations");
    const { status, headers } = response;
    return new Response(escapeInvisibleInJson(await response.text(), keepNewlines), {
      status,
      headers,
    });
  },
});

type ApiResult<T> = { data?: T; error?: { detail?: string }; response: Response };

/** Excludes PROV documents, which the explorer requests only as blobs and never parses. */
type Parsed<T> = Exclude<T, components["schemas"]["ProvDocument"]>;

/**
 * Returns the body of a successful response, or throws an `ApiError`. If the server refuses the
 * token, the user is also signed out.
 */
export async function unwrap<T>(request: Promise<ApiResult<T>>): Promise<Parsed<T>> {
  const { data, error, response } = await request.catch((error: unknown) => {
    throw error instanceof TypeError ? new ApiError(0, "The server does not answer.") : error;
  });
  if (response.ok) return data as Parsed<T>;
  const apiError = new ApiError(response.status, error?.detail ?? `HTTP ${response.status}`);
  if (response.status === 401) signIn("", apiError.message);
  throw apiError;
}

// Catches errors that are thrown while a page renders.

import { Component, type ReactNode } from "react";
import { ErrorMessage } from "./States";

type Props = { queryString: string; children: ReactNode };
type State = { queryString?: string; error?: Error };

/** Shows the error in place of a blank page, until the user navigates elsewhere. */
export class ErrorBoundary extends Component<Props, State> {
  state: State = {};

  static getDerivedStateFromError(error: Error): State {
    return { error };
  }

  static getDerivedStateFromProps({ queryString }: Props, state: State): State | null {
    return queryString === state.queryString ? null : { queryString, error: undefined };
  }

  render(): ReactNode {
    return this.state.error ? <ErrorMessage error={this.state.error} /> : this.props.children;
  }
}

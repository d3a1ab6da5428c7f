import { Component, type ReactNode } from "react";
import { Failure } from "./States";

type Props = { address: string; children: ReactNode };
type State = { address?: string; error?: Error };

/** Shows a fault in place of a blank page, until the address changes. */
export class Boundary extends Component<Props, State> {
  state: State = {};

  static getDerivedStateFromError(error: Error): State {
    return { error };
  }

  static getDerivedStateFromProps({ address }: Props, state: State): State | null {
    return address === state.address ? null : { address, error: undefined };
  }

  render(): ReactNode {
    return this.state.error ? <Failure error={this.state.error} /> : this.props.children;
  }
}

/** The comm to one notebook's kernel, which its inspectors and tables share. It outlives restarts. */

import type { ISessionContext } from '@jupyterlab/apputils';
import type { Kernel, KernelMessage } from '@jupyterlab/services';
import { PromiseDelegate, type JSONObject } from '@lumino/coreutils';
import { COMM_TARGET, type Questions } from './protocol';

/** The kernel could not be asked. Unlike an answer that is an error, this may pass by itself. */
export class Unreachable extends Error {}

/** The first messages of a kernel that has just started can be lost. */
const GREETING_PATIENCE = 4000;
const GONE: Kernel.Status[] = ['restarting', 'autorestarting', 'terminating', 'dead'];

export interface KernelState {
  /** The process that holds the pipelines. Null if there is none, and undefined until that is known. */
  process: string | null | undefined;
  isBusy: boolean;
  /** Grows whenever a cell may have changed something. */
  revision: number;
}

export class Connection {
  private static readonly all = new WeakMap<ISessionContext, Connection>();

  private comm: Kernel.IComm | null = null;
  private asked = 0;
  private greetings = 0;
  private readonly waiting = new Map<number, PromiseDelegate<unknown>>();
  private readonly listeners = new Set<() => void>();
  private state: KernelState = { process: undefined, isBusy: false, revision: 0 };

  static of(session: ISessionContext): Connection {
    const connection = Connection.all.get(session) ?? new Connection(session);
    Connection.all.set(session, connection);
    return connection;
  }

  private constructor(private readonly session: ISessionContext) {
    const restart = () => {
      this.hangUp();
      void this.greet();
    };
    session.kernelChanged.connect(restart);
    session.connectionStatusChanged.connect(restart);
    session.disposed.connect(() => this.hangUp());
    session.statusChanged.connect((_, status) => {
      this.update({ isBusy: status === 'busy' });
      if (GONE.includes(status)) {
        restart();
      } else if (status === 'idle') {
        void this.greet();
      }
    });
    void this.greet();
  }

  readonly subscribe = (listener: () => void): (() => void) => {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  };

  readonly getState = (): KernelState => this.state;

  async ask<K extends keyof Questions>(ask: K, fields: Questions[K][0]): Promise<Questions[K][1]> {
    const kernel = this.session.session?.kernel;
    if (kernel?.connectionStatus !== 'connected' || GONE.includes(kernel.status)) {
      throw new Unreachable('The kernel is not connected.');
    }
    if ((await kernel.info).implementation !== 'beamcell') {
      throw new Unreachable('The notebook’s kernel is not Beamcell.');
    }
    const id = ++this.asked;
    const answer = new PromiseDelegate<unknown>();
    // The kernel sends no status for these, so JupyterLab would keep the future for ever.
    this.open(kernel)
      .send({ id, question: { ask, ...fields } as JSONObject })
      .dispose();
    this.waiting.set(id, answer);
    return answer.promise as Promise<Questions[K][1]>;
  }

  /** Finds out which process the kernel now has. */
  async greet(): Promise<void> {
    const greeting = ++this.greetings;
    const retry = setTimeout(() => {
      if (greeting === this.greetings && !this.session.isDisposed) {
        void this.greet();
      }
    }, GREETING_PATIENCE);
    const process = await this.ask('process', {}).catch(() => null);
    clearTimeout(retry);
    if (greeting === this.greetings) {
      this.update({ process, revision: this.state.revision + 1 });
    }
  }

  private open(kernel: Kernel.IKernelConnection): Kernel.IComm {
    if (this.comm && !this.comm.isDisposed) {
      return this.comm;
    }
    const comm = kernel.createComm(COMM_TARGET);
    comm.onMsg = (message) => this.receive(message);
    comm.onClose = () => {
      if (this.comm === comm) {
        this.hangUp();
      }
    };
    comm.open().dispose();
    return (this.comm = comm);
  }

  private receive(message: KernelMessage.ICommMsgMsg): void {
    const { id, answer, error } = message.content.data as {
      id: number;
      answer?: unknown;
      error?: string;
    };
    const waiting = this.waiting.get(id);
    this.waiting.delete(id);
    if (error === undefined) {
      waiting?.resolve(answer);
    } else {
      waiting?.reject(new Error(error));
    }
  }

  private hangUp(): void {
    this.comm?.dispose();
    this.comm = null;
    this.waiting.forEach((it) => it.reject(new Unreachable('The kernel has gone.')));
    this.waiting.clear();
  }

  private update(change: Partial<KernelState>): void {
    this.state = { ...this.state, ...change };
    this.listeners.forEach((listener) => listener());
  }
}

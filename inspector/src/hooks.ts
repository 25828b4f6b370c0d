/** React's view of the kernel, of time, and of the page. */

import { useEffect, useState, useSyncExternalStore, type RefObject } from 'react';
import type { Connection, KernelState } from './connection';

const NO_KERNEL: KernelState = { process: null, isBusy: false, revision: 0 };
const never = () => () => undefined;

/** One fact at a time, so that a notebook's many tables are not drawn again for every cell. */
export function useKernel<K extends keyof KernelState>(
  connection: Connection | null,
  fact: K,
): KernelState[K] {
  const get = () => (connection?.getState() ?? NO_KERNEL)[fact];
  return useSyncExternalStore(connection?.subscribe ?? never, get);
}

/**
 * Calls `work` until the function that this gives is called. `work` says how many milliseconds to wait
 * before the next call, or nothing to end. However slow it is, it takes at most a fifth of the time.
 */
export function repeat(work: (isOver: () => boolean) => Promise<number | undefined>): () => void {
  let isOver = false;
  let timer: number | undefined;
  const run = async () => {
    const started = performance.now();
    const delay = await work(() => isOver);
    if (!isOver && delay !== undefined) {
      timer = setTimeout(() => void run(), Math.max(delay, 4 * (performance.now() - started)));
    }
  };
  void run();
  return () => {
    isOver = true;
    clearTimeout(timer);
  };
}

export function useWidth(element: RefObject<HTMLElement>): number {
  const [width, setWidth] = useState(0);
  useEffect(() => {
    // A hidden element keeps the width that it had.
    const observer = new ResizeObserver(([entry]) =>
      setWidth((old) => Math.floor(entry?.contentRect.width ?? 0) || old),
    );
    if (element.current) {
      observer.observe(element.current);
    }
    return () => observer.disconnect();
  }, [element]);
  return width;
}

/** A part of the bundle that is fetched on first use. */
export function useModule<T>(load: () => Promise<T>): T | null {
  const [module, setModule] = useState<T | null>(null);
  useEffect(() => void load().then(setModule), [load]);
  return module;
}

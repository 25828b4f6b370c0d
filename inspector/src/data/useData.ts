/** Asks the kernel for a collection's data, and goes on asking while a run makes it. */

import { UUID } from '@lumino/coreutils';
import { useEffect, useState } from 'react';
import { Unreachable, type Connection } from '../connection';
import { messageOf } from '../format';
import { repeat, useKernel } from '../hooks';
import type { Content, Form, Narrowing, Questions, Status, Subject } from '../protocol';

export interface Source {
  connection: Connection | null;
  subject: Subject;
  /** Changes when the same subject may have other data. */
  data: string;
  /** Changes when it is worth asking again. Without it, that is after every cell. */
  revision?: string;
  /** Nothing is asked while this is false. */
  isActive: boolean;
}

interface Answered {
  /** What the answer is of. Another collection's is never shown. */
  of: string;
  question: string;
  status: Status | null;
  shown: Content | null;
  error: string | null;
}

export interface Data extends Omit<Answered, 'of' | 'question'> {
  /** Whether `shown` is still the answer to an earlier question. */
  isPending: boolean;
  stop: () => void;
  run: () => void;
  /** Says that a sort or a search is likely to follow. */
  prepare: () => void;
}

export function useData(source: Source, narrowing: Narrowing, form: Form): Data {
  const { connection, isActive } = source;
  const cells = useKernel(isActive ? connection : null, 'revision');
  const revision = source.revision ?? cells;
  const of = `${source.subject.process} ${source.subject.step} ${source.data}`;
  const [viewer] = useState(() => UUID.uuid4());
  const [control, setControl] = useState({ stop: false, attempt: 0 });
  const [answered, setAnswered] = useState<Answered | null>(null);
  const [prepared, setPrepared] = useState('');
  const subject = { ...source.subject, viewer, ...control };
  const question = JSON.stringify({ subject, narrowing, as: form });

  useEffect(() => {
    if (!connection || !isActive) {
      return;
    }
    const fields = JSON.parse(question) as Questions['data'][0];
    return repeat(async (isOver) => {
      try {
        const { status, content } = await connection.ask('data', fields);
        const shown = content && ({ form: fields.as.form, content } as Content);
        const waits = status.state === 'running';
        if (!isOver()) {
          setAnswered((old) => {
            const kept = waits && old?.of === of ? old.shown : null;
            return { of, question, status, shown: shown ?? kept, error: null };
          });
        }
        // The kernel lets go of a stopped run's rows unless they are asked for now and then.
        const later = status.state === 'stopped' ? 30_000 : undefined;
        return waits ? 150 : status.state === 'live' ? 250 : later;
      } catch (error) {
        if (!isOver()) {
          setAnswered({ of, question, status: null, shown: null, error: messageOf(error) });
        }
        return error instanceof Unreachable ? 1000 : undefined;
      }
    });
  }, [connection, isActive, question, of, revision]);

  // A view that is hidden for a moment keeps its run.
  const hasAsked = answered !== null || isActive;
  useEffect(() => {
    const close = () => void connection?.ask('close', { viewer }).catch(() => null);
    return hasAsked ? close : undefined;
  }, [connection, viewer, hasAsked]);

  const own = answered?.of === of ? answered : null;
  return {
    status: own?.status ?? null,
    shown: own?.shown ?? null,
    error: own?.error ?? null,
    isPending: isActive && (own?.question !== question || own.status?.state === 'running'),
    stop: () => setControl({ ...control, stop: true }),
    run: () => setControl({ stop: false, attempt: control.attempt + 1 }),
    prepare: () => {
      const key = `${of} ${String(subject.windowInfo)} ${revision}`;
      if (prepared !== key) {
        setPrepared(key);
        void connection?.ask('prepare', { subject }).catch(() => null);
      }
    },
  };
}

/** The kernel's Flink clusters, a line each. */

import * as React from 'react';
import type { Connection } from '../connection';
import { counted, oneLine } from '../format';
import { repeat, useKernel } from '../hooks';
import type { Cluster } from '../protocol';

/** How often to ask, in milliseconds. */
const INTERVAL = 2000;

function useClusters(connection: Connection, isVisible: boolean): Cluster[] {
  const revision = useKernel(connection, 'revision');
  const [clusters, setClusters] = React.useState<Cluster[]>([]);
  React.useEffect(() => {
    if (!isVisible) {
      return;
    }
    return repeat(async (isOver) => {
      if (!document.hidden) {
        const answer = await connection.ask('clusters', {}).catch(() => []);
        if (!isOver()) {
          setClusters(answer);
        }
      }
      return INTERVAL;
    });
  }, [connection, isVisible, revision]);
  return clusters;
}

function factsOf(cluster: Cluster): string {
  const { name, problem, slots, freeSlots } = cluster;
  const kind = name === null ? 'attached' : `own (${oneLine(name)})`;
  const state = problem ?? [
    counted(cluster.taskManagers, 'task manager'),
    `${String(freeSlots)} of ${counted(slots, 'slot')} free`,
    counted(cluster.runningJobs, 'running job'),
  ];
  return [kind, cluster.isDefault && 'default', state].flat().filter(Boolean).join(' · ');
}

export function Clusters(props: { connection: Connection; isVisible: boolean }) {
  const clusters = useClusters(props.connection, props.isVisible);
  if (clusters.length === 0) {
    return null;
  }
  return (
    <ul className="bc-clusters" aria-label="Clusters">
      {clusters.map((it) => (
        <li key={it.url} className="bc-bar" data-failing={it.problem !== null}>
          <strong>Flink</strong>
          <a href={it.url} target="_blank" rel="noreferrer" title="Open its dashboard">
            {it.url}
          </a>
          <span>{factsOf(it)}</span>
        </li>
      ))}
    </ul>
  );
}

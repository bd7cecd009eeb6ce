// The parts of the API's replies that the dashboard reads. docs/openapi.json has them in full.

/**
 * @typedef {{index: number, share: number, vram_bytes: number}} CardShare
 * @typedef {{code: string, text: string}} Note
 * @typedef {{worker: string, gpus: CardShare[], started_at: string, ended_at: string?, outcome: string}} Attempt
 *
 * @typedef {object} Job
 * @property {number} id
 * @property {string} state
 * @property {string} verdict
 * @property {string?} reason
 * @property {string} summary
 * @property {string} name
 * @property {string[]} command
 * @property {boolean} shell
 * @property {string} cwd
 * @property {string} needs
 * @property {string} user
 * @property {string} project
 * @property {number} priority
 * @property {number?} time_limit
 * @property {number?} exit_code
 * @property {string} via
 * @property {CardShare[]} gpus
 * @property {string} submitted_at
 * @property {string?} started_at
 * @property {string?} ended_at
 * @property {number?} peak_vram_bytes
 * @property {string?} commit_at_submit
 * @property {Note[]} notes
 * @property {string?} last_line
 * @property {Attempt[]} history
 *
 * @typedef {{id: number, notes: Note[]}} NotedJob
 * @typedef {{first_id: number, last_id: number, states: Record<string, number>, title: string, job: Job, noted: NotedJob?}} Row
 * @typedef {{rows: Row[], next: number?}} Queue
 * @typedef {{name: string, fit: string, detail: string}} WorkerAnswer
 * @typedef {{blocked_by: number[], workers: WorkerAnswer[], hints: string[]}} Why
 * @typedef {{first_id: number, last_id: number, rule: string, expires_at: string, job: Job}} Approval
 *
 * @typedef {object} Card
 * @property {number} index
 * @property {string} model
 * @property {boolean} available
 * @property {number} vram_bytes
 * @property {number?} used_bytes
 * @property {number} foreign_bytes
 * @property {number} free_bytes
 * @property {{id: number, share: number, footprint: number, used_bytes: number?}[]} jobs
 * @property {{pid: number, name: string}[]} foreign
 *
 * @typedef {object} Worker
 * @property {string} name
 * @property {string} state
 * @property {string?} pool
 * @property {Card[]} cards
 * @property {number} cpus
 * @property {number} cpus_claimed
 * @property {number[]} jobs
 * @property {string[]} notes
 *
 * @typedef {object} Pool
 * @property {string} name
 * @property {string} state
 * @property {string} backend
 * @property {number} demand
 * @property {number} max_workers
 * @property {string[]} pending
 * @property {string[]} running
 * @property {string?} error
 * @property {{worker: string, id: string?, status: string, submitted_at: string}[]} allocations
 *
 * @typedef {object} Stay
 * @property {number} job
 * @property {number} batch
 * @property {string} title
 * @property {string} worker
 * @property {number} index
 * @property {number} share
 * @property {string} started_at
 * @property {string?} ended_at
 * @property {string} outcome
 *
 * @typedef {{from: string, to: string, stays: Stay[]}} Timeline
 * @typedef {{at: string, used_bytes: number}} MemorySample
 * @typedef {{user: string, shared: boolean, running: number, waiting: number, storage_error: string?}} Status
 */

/**
 * What a view is drawn from, besides its own requests.
 * @typedef {object} Scene
 * @property {string} subject What follows the view's name in the address.
 * @property {URLSearchParams} query
 * @property {Status} status
 * @property {Approval[]} approvals
 * @property {AbortSignal} signal Fires when the reader goes elsewhere.
 */

export {};

// The parts of the API's replies that the dashboard reads. docs/openapi.json has them in full.

/** @import {Reader} from "./api.js" */
/** @import {Child} from "./dom.js" */

/**
 * @typedef {{index: number, share: number, vram_bytes: number}} CardShare
 * @typedef {{code: string, text: string}} Note
 *
 * @typedef {object} Attempt
 * @property {string} worker
 * @property {string[]} workers
 * @property {CardShare[]} gpus
 * @property {string} started_at
 * @property {string?} ended_at
 * @property {string} outcome
 * @property {Note[]} notes
 * @property {number?} failed_rank
 *
 * @typedef {{rank: number, worker: string, gpus: CardShare[], address: string?, outcome: string}} JobNode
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
 * @property {string} submitted_at
 * @property {string?} started_at
 * @property {string?} ended_at
 * @property {string?} commit_at_submit
 * @property {string?} estimated_start
 * @property {string?} estimated_end
 * @property {Note[]} notes
 * @property {string?} last_line
 * @property {Attempt[]} history
 * @property {number} batch
 * @property {Record<string, string>} sweep
 * @property {Record<string, unknown>?} results
 * @property {number} num_nodes
 * @property {JobNode[]} nodes
 * @property {string?} workspace
 * @property {string?} image
 * @property {string?} image_digest
 * @property {string[]} mounts
 * @property {string?} setup
 * @property {string} checkpoint_dir
 * @property {string?} log_path
 * @property {string?} output
 * @property {string?} worker
 * @property {string?} end_reason
 * @property {number?} parent
 * @property {number?} resumed_from
 * @property {boolean?} ready
 * @property {number?} service
 * @property {string?} clients
 * @property {{generation: number, worker: string?, path: string, disk: string?, lost: boolean}[]} checkpoints
 *
 * @typedef {{id: number, notes: Note[]}} NotedJob
 * @typedef {{jobs: string, count: number, verdict: string, needs: string, summary: string}} JobGroup
 *
 * @typedef {object} Row
 * @property {number} first_id
 * @property {number} last_id
 * @property {Record<string, number>} states
 * @property {string} title
 * @property {Job} job
 * @property {NotedJob?} noted
 * @property {JobGroup[]} groups
 * @property {string?} estimated_end
 *
 * @typedef {{rows: Row[], next: number?, hides_older: boolean, unfinished: number}} Queue
 * @typedef {Pick<Job, "id" | "state" | "end_reason" | "sweep" | "results">} ResultsRow
 * @typedef {{id: number, reports: number[], values: (number | null)[]}} Curve
 * @typedef {{mean?: number | string, std?: number | string | null}} Summary
 * @typedef {{sweep: Record<string, string>, count: number, of: number, results: Record<string, Summary>, ids: string}} Group
 * @typedef {{name: string, fit: string, detail: string}} WorkerAnswer
 * @typedef {{blocked_by: number[], workers: WorkerAnswer[], hints: string[], no_estimate: string?}} Why
 * @typedef {{id: number, user: string, share: number, footprint: number, used_bytes: number?, idle_for: number?}} CardJob
 *
 * @typedef {object} Approval
 * @property {number} first_id
 * @property {number} last_id
 * @property {string} rule
 * @property {string} expires_at
 * @property {Job} job
 * @property {string?} rejection
 * @property {number} total_gpus
 * @property {string?} obstacle
 *
 * @typedef {object} Holder
 * @property {string} user
 * @property {number} gpus
 * @property {number} idle_gpus
 * @property {number?} max_gpus
 * @property {number} waiting
 * @property {{vram_bytes: number}[]} outside
 *
 * @typedef {object} Use
 * @property {Sample[]} samples
 * @property {number?} gpu_utilization
 * @property {number?} peak_mem_bytes
 * @property {number?} peak_vram_bytes
 * @property {number} claimed_mem_bytes
 * @property {CardShare[]} gpus
 *
 * @typedef {object} Card
 * @property {number} index
 * @property {string} model
 * @property {boolean} available
 * @property {number} vram_bytes
 * @property {number} foreign_bytes
 * @property {number} free_bytes
 * @property {number} free_share
 * @property {boolean} is_free
 * @property {boolean} has_outsiders
 * @property {number?} reserved_for
 * @property {string?} only_for
 * @property {number?} utilization
 * @property {string} mode
 * @property {string} health
 * @property {string?} health_detail
 * @property {string?} driver_trouble
 * @property {boolean} draining
 * @property {boolean} switched_off
 * @property {CardJob[]} jobs
 * @property {{pid: number, name: string, user: string?, since: string?}[]} foreign
 *
 * @typedef {object} Worker
 * @property {string} name
 * @property {string} state
 * @property {string?} pool
 * @property {Card[]} cards
 * @property {number} cpus
 * @property {number} cpus_claimed
 * @property {string?} last_seen
 * @property {string?} drain_reason
 * @property {string?} down_from
 * @property {string?} down_until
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
 * @property {string?} retry_at
 * @property {string?} limit_detail
 * @property {{worker: string, id: string?, status: string, submitted_at: string}[]} allocations
 *
 * @typedef {object} Stay
 * @property {number} job
 * @property {number} batch
 * @property {string} title
 * @property {string} user
 * @property {string} worker
 * @property {number} index
 * @property {number} share
 * @property {string} started_at
 * @property {string?} ended_at
 * @property {string} outcome
 * @property {boolean} succeeded
 * @property {boolean} failed
 * @property {number} attempt It is 0 for a stay that is only expected.
 * @property {number} node
 * @property {string?} estimated_end
 * @property {number} idle
 *
 * @typedef {{from: string, to: string, stays: Stay[], is_cut: boolean, expected_until: string?}} Timeline
 * @typedef {{at: string, span: number, gpu_utilization: number?, vram_bytes: number?, mem_bytes: number?}} Sample
 * @typedef {{user: string, project: string, gpu_hours: number, idle_gpu_hours: number?, cpu_hours: number}} UsageRow
 *
 * @typedef {object} Status
 * @property {string} user
 * @property {boolean} admin
 * @property {boolean} read_only
 * @property {boolean} shared
 * @property {number} running
 * @property {number} waiting
 * @property {string?} storage_error
 * @property {string} now
 */

/**
 * What a view is drawn from, besides its own requests.
 * @typedef {object} Scene
 * @property {string} subject What follows the view's name in the address.
 * @property {URLSearchParams} query
 * @property {Status} status
 * @property {{body: Approval[], next: number?}} approvals Their first page.
 * @property {Reader} reader Its requests end when the reader of the page goes elsewhere.
 * @property {number} seenEvent The server's latest event before any of this was read.
 * @property {(nodes: Child[]) => void} showMeanwhile Draws what a view that takes many requests has so far.
 */

export {};

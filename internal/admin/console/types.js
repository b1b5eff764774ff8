// The objects of the JSON API. This file is for type checkers, and no page loads it.

/**
 * @typedef {object} Overview
 * @property {string} server_name
 * @property {string} version
 * @property {string} started
 * @property {number} uptime_seconds
 * @property {boolean} ready
 * @property {boolean} [faults]
 * @property {number} connections
 * @property {number} max_connections
 * @property {number} opened
 * @property {Record<string, number>} closes
 * @property {number} topics
 * @property {number} queues
 * @property {number} depth
 * @property {number} scheduled
 * @property {number} memory_bytes
 * @property {number} max_memory_bytes
 * @property {number} [resident_bytes]
 * @property {number} accepted
 * @property {number} delivered
 * @property {number} dropped
 * @property {number} expired
 * @property {number} discarded
 * @property {number} unlogged
 * @property {number} received_bytes
 * @property {number} sent_bytes
 * @property {{connected: boolean, server?: string, reconnects: number, error?: string, troubles?: string[]}} [cluster]
 */

/**
 * @typedef {object} Destination
 * @property {string} name
 * @property {"topic" | "queue" | "held topic"} kind
 * @property {boolean} [shared]
 * @property {number} subscribers
 * @property {number} depth
 * @property {number} waiting
 * @property {number} unacknowledged
 * @property {number} [oldest_seconds]
 * @property {number} history
 * @property {number} accepted
 * @property {number} [scheduled]
 * @property {number} [retained]
 * @property {boolean} [presence]
 * @property {number} [members]
 * @property {string[]} [feeds]
 * @property {boolean} [durable]
 * @property {string} [user]
 */

/**
 * @typedef {object} Connection
 * @property {number} session
 * @property {string} remote
 * @property {string} user
 * @property {boolean} websocket
 * @property {string} opened
 * @property {number} subscriptions
 * @property {string[]} destinations
 * @property {number} pending_bytes
 * @property {boolean} paused
 * @property {boolean} closing
 */

/** @typedef {{id: string, destination: string, acknowledges: boolean, queue?: string, filter?: string}} Subscription */
/** @typedef {{time: string, session: number, remote: string, user: string, reason: string, cause: string}} Close */
/** @typedef {{headers: Record<string, string>, body?: string, body_base64?: string, truncated?: boolean}} Message */
/** @typedef {Message & {due_seconds: number, period_seconds?: number, repeats?: number}} Scheduled */
/** @typedef {Message & {time: string, session: number, user: string, command: string}} Frame */
/** @typedef {{id: number, on: string, do: string, matched: number, hits: number}} Fault */

/**
 * @template T
 * @typedef {{items: T[], matched: number, next?: string}} Page
 */

export {};

// The parts of proto/penstock/v1 that the pages read, as JSON. A 64-bit integer is a string.

interface Ledger { accepted: string; delivered: string; queued: string; filtered: string; set_aside: string; dropped: string }
interface FlowStatus { source: string; store: string; connected: boolean; stale: boolean; as_of?: string; oldest_queued?: string; ledger?: Ledger }
interface NodeStatus { address: string; role: string; leader: boolean; reachable: boolean; number: number; voter: boolean; version: string }
interface JournalStatus { bytes: string; max_bytes: string; time_until_full?: string; time_until_drained?: string }
interface InputStatus { connected: boolean; received: string; accepted: string; skipped: string; set_aside: string; points: string; kafka?: KafkaInputStatus }
interface KafkaInputStatus { partitions: number[]; lag?: string; missed: string }
interface BrokerStatus {
  listeners: string[]; clients: string; sessions: string; subscriptions: string; topics: string;
  stored_messages: string; accepted_messages: string; sent_messages: string; lost_messages: string;
}
interface TopicRoute { name: string; queued: string; error: string }
interface ObjectStatus {
  path: string; kind: string; state: string; stale: boolean; last_error: string; warnings: string[];
  script_error_count: string; last_execution_time?: string; script_error_time?: string;
  ledger?: Ledger; flows: FlowStatus[]; nodes: NodeStatus[]; journal?: JournalStatus; input?: InputStatus;
  broker?: BrokerStatus; routes: TopicRoute[]; aside_entries: string;
}
interface Aside {
  id: string; time: string; reason: string; source: string; saf_id: string; item: string; topic: string; origin: string;
  key: string; headers: {key: string; value: string}[]; payload: string; payload_size: string;
}
interface Values { types: string[]; doubles: (number | string)[]; ints: string[]; uints: string[]; strings: string[]; blobs: string[] }
interface Point {
  item: string; type: string; quality: number; time_ns: string;
  double_value?: number | string; int_value?: string; uint_value?: string; bool_value?: boolean;
  string_value?: string; bytes_value?: string; array_value?: Values;
}
interface Span { path: string; from_ns: string; to_ns: string }
interface Interval { start_ns: string; count: string; bad: string; min?: Point; max?: Point; mean?: number | string; first?: Point }
interface Entry { path: string; kind: string; display_alias: string; has_children: boolean; enabled: boolean; archive: string; units: string }
interface ModelObject { id: string; path: string; kind: string; properties: string; removing: boolean; confined_to: string; revision: string }
interface Difference { action: string; path: string; kind: string; old_path: string; name: string; properties: {name: string; old: string; new: string}[] }
interface LogEntry { id: string; time: string; user: string; node: string; action: string; undoes: string; path: string; count: string; partial: boolean }
interface TopicInfo { name: string; object: string; last_message?: string; messages: string; subscribers: string[]; routes: TopicRoute[] }
interface StoredMessage {
  id: string; time: string; topic: string; qos: number; retain: boolean; payload: string; error: string;
  fields: {name: string; text?: string; json?: string}[];
}
interface Trial { points: Point[]; transcript: string; transcript_cut: boolean; error: string; acked: number; sent: number; written: number; set_aside: number }

/** What each method answers. */
interface Answers {
  'CheckService/Check': {findings: {host: string; subject: string; ok: boolean; detail: string}[]};
  'ConsoleService/Explore': {object: Entry; entries: Entry[]; more: boolean; cut_off: boolean};
  'ConsoleService/TryScript': Trial;
  'HistoryService/Aggregate': {intervals: Interval[]; interval_ns: string; archive: string};
  'HistoryService/Raw': {points: Point[]; next_page: string};
  'ModelService/Change': {differences: Difference[]; notes: string[]};
  'ModelService/CreateJoinToken': {token: string; notes: string[]};
  'ModelService/List': {objects: ModelObject[]};
  'ModelService/ListChanges': {entry?: LogEntry; differences: Difference[]};
  'PointService/Read': {point: Point};
  'PublisherService/Preview': {topic: string; key: string; payload: string; json: string};
  'PublisherService/Schema': {schema: string};
  'StatusService/ListAside': Aside;
  'StatusService/Logs': {lines: {time: string; level: string; message: string}[]};
  'StatusService/PurgeAside': {purged: string};
  'StatusService/ReplayAside': {replayed: string; failed: string; failures: {id: string; reason: string}[]};
  'StatusService/SkipPoint': {entry: Aside};
  'StatusService/Status': {objects: ObjectStatus[]};
  'TopicService/ListTopics': {topics: TopicInfo[]};
  'TopicService/ReadTopic': {messages: StoredMessage[]};
}

// From login.go and schema.Input.

interface Input {
  name: string; type: string; doc: string; default?: string; min?: string; max?: string; enum?: string[];
  required?: boolean; secret?: boolean; optional?: boolean; unless?: string; members?: Input[]; element?: Input;
}
interface Kind { name: string; doc: string; class: string; inputs: Input[] }
interface Session { user: string; role: string; root: string; node: string; now: string; kinds: Kind[]; common: string[] }

// The console's own.

type Properties = Record<string, any>;
type Child = Node | string | number | false | null | undefined | Child[];

/** What a page is given. */
interface Page {
  session: Session;
  admin: boolean;
  fleet: import('./fleet.js').Fleet;
  query: URLSearchParams;
  /** Aborts when the user leaves the page. */
  signal: AbortSignal;
  /** The drafts with changes that leaving would lose. */
  unsaved: Set<object>;
  /** Draws the page and the tree again, after the model has changed. */
  reload(): void;
}

/** What a tab of an object's page is given. */
interface Tab extends Page { object: ModelObject; entry: Entry; kind: Kind }

interface JSON { rawJSON(text: string): object; isRawJSON(value: unknown): boolean }

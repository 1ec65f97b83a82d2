create table runs (
    key integer primary key autoincrement,
    uid text not null,
    run_id text not null unique,
    workflow_path text not null,
    suite_run integer,
    status text not null,
    input_json text,
    output_json text,
    error_json text,
    faults_json text,
    usage_json text,
    timed_out integer not null default 0,
    log text not null default '',
    started_at_ms integer not null,
    duration_ms real
);
create table attempts (
    id integer primary key,
    run_key integer not null references runs,
    call text not null,
    node text not null,
    name text not null,
    iteration integer not null,
    attempt integer not null,
    state text not null,
    started_at_ms integer not null,
    duration_ms real not null,
    args_json text not null,
    prompt_json text,
    calls_json text not null,
    result_json text,
    error_json text,
    input_tokens integer not null,
    output_tokens integer not null,
    cost_usd real,
    reused integer not null,
    reuse_key text
);
create index attempts_by_run on attempts (run_key);
create table suite_runs (
    id integer primary key autoincrement,
    suite text not null,
    number integer not null,
    label text not null,
    kind text not null,
    state text not null,
    workflow_path text not null,
    cases_path text not null,
    report_path text,
    partial integer not null,
    cause text not null,
    started_at_ms integer not null,
    finished_at_ms integer,
    tally_json text not null,
    spend_json text not null,
    options_json text not null,
    workflow_json text not null,
    git_commit text,
    unique (suite, number)
);
create table cases (digest text primary key, source text not null) without rowid;
create table grades (
    id integer primary key,
    suite_run integer not null references suite_runs,
    position integer not null,
    run_key integer not null references runs,
    grade_json text not null
);
create index grades_by_case on grades (suite_run, position);
create table results (
    suite_run integer not null references suite_runs,
    position integer not null,
    case_id text not null,
    line integer not null,
    tags text not null,
    digest text not null references cases,
    run_digest text not null,
    meaning text not null,
    verdict text,
    why text not null,
    cause text not null,
    judge_score real,
    duration_ms real not null,
    tokens integer not null,
    cost_usd real,
    status text,
    passes integer not null,
    repeats integer not null,
    flaky integer not null,
    reused integer not null,
    carried integer not null,
    origin integer references suite_runs,
    run_key integer references runs,
    grade_id integer references grades,
    primary key (suite_run, position)
) without rowid;
create table baselines (suite text primary key, suite_run integer not null references suite_runs);

alter table attempts add column scorers_json text;
create index attempts_with_scorers on attempts (run_key, node, iteration) where scorers_json is not null;
create table _smithers_scorers (
    id integer primary key,
    run_id text not null,
    node_id text not null,
    iteration integer not null default 0,
    attempt integer not null default 1,
    scorer_id text not null,
    scorer_name text not null,
    source text not null,
    score real not null,
    scored_at_ms integer not null,
    duration_ms real,
    latency_ms real,
    workflow text not null default '',
    sample_rate real not null default 1,
    lower_is_better integer not null default 0,
    standing text not null default 'counted',
    model text,
    tokens integer not null default 0,
    cost_usd real default 0,
    reason text,
    meta_json text,
    input_json text,
    output_json text,
    ground_truth_json text,
    context_json text
);
create unique index scores_by_run on _smithers_scorers (run_id, node_id, iteration, attempt, scorer_id, source);
create index scores_by_series on _smithers_scorers (
    scorer_id, node_id, workflow, sample_rate, standing, scored_at_ms, score
);
create table _smithers_scorer_errors (
    id integer primary key,
    run_id text not null,
    node_id text not null,
    iteration integer not null,
    attempt integer not null,
    scorer_id text not null,
    scorer_name text not null,
    source text not null,
    scored_at_ms integer not null,
    duration_ms real,
    workflow text not null,
    sample_rate real not null,
    lower_is_better integer not null,
    model text,
    tokens integer not null,
    cost_usd real,
    code text not null,
    reason text not null
);
create unique index scorer_errors_by_run on _smithers_scorer_errors (run_id, node_id, iteration, attempt, scorer_id);
create index scorer_errors_by_series on _smithers_scorer_errors (
    scorer_id, node_id, workflow, sample_rate, scored_at_ms
);
create trigger scores_go_with_their_run after delete on runs begin
    delete from _smithers_scorers where run_id = old.run_id;
    delete from _smithers_scorer_errors where run_id = old.run_id;
end;
create table judge_marks (
    question text not null,
    passed integer not null,
    model text not null,
    agreed integer not null,
    marked_at_ms integer not null,
    primary key (question, passed)
) without rowid;

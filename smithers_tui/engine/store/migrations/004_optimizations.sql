create table optimizations (
    id text primary key,
    suite text not null,
    fingerprint text not null,
    searching integer not null,
    flags_json text not null,
    spending_json text not null default '{}',
    artifact_path text
);
create table optimization_candidates (
    optimization text not null references optimizations,
    number integer not null,
    candidate_json text not null,
    primary key (optimization, number)
);
create table optimization_trials (
    optimization text not null references optimizations,
    candidate integer not null,
    afresh integer not null,
    suite_run integer not null
);
create index trials_by_optimization on optimization_trials (optimization);
create table applied_files (
    patch_set text not null,
    path text not null,
    before blob not null,
    after blob not null,
    primary key (patch_set, path)
);

alter table attempts add column kind text not null default 'task';
alter table runs add column attempts_json text not null default '{}';
alter table runs add column waits_json text not null default '[]';
alter table runs add column next_input_json text;
alter table runs add column options_json text not null default '{}';
alter table runs add column continues integer references runs;
create index runs_by_suite_run on runs (suite_run, status);
create table answers (
    id integer primary key,
    run_key integer not null references runs,
    target text not null,
    value_json text not null,
    given_at_ms integer not null
);
create index answers_by_run on answers (run_key);

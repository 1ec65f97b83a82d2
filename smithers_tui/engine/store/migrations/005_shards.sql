create table shards (suite_run integer primary key references suite_runs, stamp_json text not null);

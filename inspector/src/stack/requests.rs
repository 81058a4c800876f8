//! The frames of known servers and job frameworks that show that a thread is inside one request or job.
//!
//! A frame belongs here only if it answers once, and if between two calls of it that thread reads, writes, wakes an event
//! loop or ends. A thread that does none of those, and has the frame on its stack, is then still in the same request.

use procfs::process::{MMPermissions, MemoryMap};

use super::frame::Frame;
use crate::process::{PodProcess, is_a_shared_data_file, mapped_file};

/// Each name, with the frames that the stack must all have. A frame is the end of its function's name, and after a space
/// the end of its file's.
const SERVERS: [(&str, &[&str]); 16] = [
    ("net/http", &["http.serverHandler.ServeHTTP", "http.(*conn).serve"]),
    ("gRPC", &["grpc.(*Server).processUnaryRPC"]),
    ("gRPC", &["_unary_response_in_pool grpc/_server.py"]),
    ("gRPC", &["UnaryServerCallListener.onHalfClose"]),
    ("Tomcat", &["CoyoteAdapter.service", "Http11Processor.service"]),
    ("the JDK's HTTP server", &["ServerImpl$Exchange.run"]),
    ("http.server", &["handle_one_request server.py"]),
    ("gunicorn", &["handle_request workers/sync.py"]),
    ("gunicorn", &["handle_request workers/gthread.py"]),
    ("Uvicorn", &["run_asgi _impl.py"]),
    ("Celery", &["trace_task celery/app/trace.py", "workloop billiard/pool.py"]),
    ("Celery", &["trace_task celery/app/trace.py", "on_task_received consumer.py"]),
    ("Puma", &["handle_request request.rb"]),
    ("Sidekiq", &["process_one processor.rb"]),
    ("php-fpm", &["[php-fpm]"]),
    ("Node.js", &["parserOnIncoming node:_http_server"]),
];

/// None also if the request could be writing its results to a mapped file, which nothing would show.
pub fn server(process: &PodProcess, stack: &[Frame]) -> Option<&'static str> {
    if process.maps.iter().any(takes_output) {
        return None;
    }
    let has = |text: &&str| {
        let (function, file) = text.split_once(' ').unwrap_or((text, ""));
        stack.iter().any(|frame| frame.function.ends_with(function) && frame.file.ends_with(file))
    };
    SERVERS.iter().find(|(_, frames)| frames.iter().all(has)).map(|(name, _)| *name)
}

/// Every JVM keeps its own counters in a mapped file.
fn takes_output(map: &MemoryMap) -> bool {
    let is_of_the_jvm = mapped_file(map).is_some_and(|path| path.to_string_lossy().contains("/hsperfdata_"));
    is_a_shared_data_file(map) && map.perms.contains(MMPermissions::WRITE) && !is_of_the_jvm
}

//! The frames of known servers and job frameworks that show that a thread is inside one request or job.
//!
//! A frame belongs here only if it answers once, and if between two calls of it that thread reads, writes, wakes an event
//! loop or ends. A thread that does none of those, and has the frame on its stack, is then still in the same request.

use super::frame::Frame;

/// Each name, with pieces of text that the stack's frames must all have.
const SERVERS: [(&str, &[&str]); 16] = [
    ("net/http", &["http.serverHandler.ServeHTTP (", "http.(*conn).serve ("]),
    ("gRPC", &["grpc.(*Server).processUnaryRPC ("]),
    ("gRPC", &["_unary_response_in_pool (_server.py"]),
    ("gRPC", &["UnaryServerCallListener.onHalfClose ("]),
    ("Tomcat", &["CoyoteAdapter.service (", "Http11Processor.service ("]),
    ("the JDK's HTTP server", &["ServerImpl$Exchange.run ("]),
    ("http.server", &["handle_one_request (server.py"]),
    ("gunicorn", &["handle_request (sync.py"]),
    ("gunicorn", &["handle_request (gthread.py"]),
    ("Uvicorn", &["run_asgi (h"]),
    ("Celery", &["trace_task (trace.py", "workloop (pool.py"]),
    ("Celery", &["trace_task (trace.py", "on_task_received (consumer.py"]),
    ("Puma", &["handle_request (request.rb"]),
    ("Sidekiq", &["process_one (processor.rb"]),
    ("php-fpm", &["php_execute_script (php-fpm"]),
    ("Node.js", &["parserOnIncoming (node:_http_server"]),
];

pub fn server(stack: &[Frame]) -> Option<&'static str> {
    let frames = Vec::from_iter(stack.iter().map(Frame::to_string));
    let has = |text: &&str| frames.iter().any(|frame| frame.contains(text));
    SERVERS.iter().find(|(_, texts)| texts.iter().all(has)).map(|(name, _)| *name)
}

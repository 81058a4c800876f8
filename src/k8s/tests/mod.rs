//! The real queue, guards and requests against a mock API service.

mod answers;
mod guards;
mod leases;
mod protection;
mod server;
mod statuses;
mod swaps;
mod watches;

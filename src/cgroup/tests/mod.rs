mod kernel;
mod quotas;
mod traces;

mod baseline;
mod matching;
mod record;

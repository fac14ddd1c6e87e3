// Package checkpoint guards how far each stream has been applied.
//
// A stream's checkpoint is in the database, and commits in the same transaction as the rows. Its
// lock is the only fence between servers: whatever moves a checkpoint, or relies on its staying
// put, runs in a transaction of the [Locker]. After each commit the [Publisher] copies the offsets
// to the offset store, where dashboards read them. Where the two differ, the checkpoint is right.
//
// The rest of the package compares a checkpoint with its topic. A [Log] is the topic at one moment,
// a [Position] names an offset in it, a [Backlog] reads the records that follow the checkpoint,
// and a [Gap] is a log that has lost what the checkpoint relies on.
//
// # Lock order
//
// A transaction takes these in order, and gives all of them up before it waits for anything else:
//
//  1. a retry slot, only if it has met a lock before;
//  2. its stream's turn on this server;
//  3. one of the server's transaction slots;
//  4. the stream's checkpoint, in the database;
//  5. the user's rows.
//
// A transaction on a group of partitions (Locker.BeginGroup) shares the turn and the stream's lock with other groups,
// and has slots of its own. It takes that lock and its partitions' checkpoints without waiting, and the stream's own row last.
//
// Inside a transaction, memory is only tried for and never waited for.
package checkpoint

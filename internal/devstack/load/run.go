package load

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
)

// DefaultWorkers is the number of connections when [Options] names none.
const DefaultWorkers = 4

// finishGrace is how long a statement may go on after the run has ended.
// Cutting it off would leave unknown whether it committed.
const finishGrace = 5 * time.Second

// Options say how much load to make.
type Options struct {
	// Count is the exact number of rows to change. Zero runs until ctx ends.
	Count int
	// Rate is the number of changes a second. Zero is as fast as possible.
	Rate float64
	// Seed fixes each worker's choices, though not how the workers interleave.
	Seed uint64
	// Workers is the number of connections. The default is [DefaultWorkers].
	Workers int
}

// Result counts the rows that were changed and committed.
type Result struct{ Inserts, Updates, Deletes int }

// Total is the number of changes of all kinds.
func (r Result) Total() int { return r.Inserts + r.Updates + r.Deletes }

// Run inserts, updates and deletes rows in every Brew table but shops. A change
// that loses a race with another writer is dropped and not counted. The end of
// ctx is an error only if it comes before o.Count is reached. The result is
// valid with an error too.
func Run(ctx context.Context, sourceURL string, o Options) (Result, error) {
	if o.Count < 0 || o.Workers < 0 || o.Rate < 0 || math.IsNaN(o.Rate) {
		return Result{}, errors.New("load Brew: the count, the rate and the number of workers must be zero or more")
	}
	if o.Workers == 0 {
		o.Workers = DefaultWorkers
	}
	r := &run{limiter: rate.NewLimiter(rate.Inf, 0), unclaimed: math.MaxInt}
	if o.Count > 0 {
		r.unclaimed = o.Count
	}
	if o.Rate > 0 {
		// The burst makes up for late timers, which matter at high rates.
		r.limiter = rate.NewLimiter(rate.Limit(o.Rate), 1+int(min(o.Rate/50, 1000)))
	}

	g, workCtx := errgroup.WithContext(ctx)
	for i := range o.Workers {
		g.Go(func() error { return r.work(workCtx, sourceURL, newInventor(o.Seed, uint64(i))) })
	}
	err := g.Wait()
	if ctx.Err() != nil {
		err = nil
		if r.result.Total() < o.Count {
			err = ctx.Err()
		}
	}
	if err != nil {
		return r.result, fmt.Errorf("load Brew: %w", err)
	}
	return r.result, nil
}

// run is what the workers share.
type run struct {
	limiter *rate.Limiter

	mu sync.Mutex
	// unclaimed is the count less the rows changed and those being changed.
	unclaimed int
	result    Result
}

func (r *run) work(ctx context.Context, sourceURL string, in inventor) error {
	conn, err := connect(ctx, sourceURL)
	if err != nil {
		return err
	}
	statementCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(finishGrace, cancel) })()
	defer func() { _ = conn.Close(statementCtx) }()

	for ctx.Err() == nil {
		c, ok := r.claim(in)
		if !ok {
			// A worker that gives rows back goes on to claim them itself.
			return nil
		}
		done, err := apply(statementCtx, conn, c, in)
		r.settle(c, done)
		if err != nil {
			return err
		}
		r.pace(ctx, done.Total())
	}
	return nil
}

// claim chooses a change that fits in what is left of the count.
func (r *run) claim(in inventor) (*change, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.unclaimed > 0 {
		if c := pick(in, deck); c.rows <= r.unclaimed {
			r.unclaimed -= c.rows
			return c, true
		}
	}
	return nil, false
}

// settle records what a change did, and gives back the rest of its claim.
func (r *run) settle(c *change, done Result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unclaimed += c.rows - done.Total()
	r.result.Inserts += done.Inserts
	r.result.Updates += done.Updates
	r.result.Deletes += done.Deletes
}

// pace waits out the time that some changes cost at the rate. Limiter.Wait
// would give up early when ctx has a deadline.
func (r *run) pace(ctx context.Context, rows int) {
	var delay time.Duration
	for range rows {
		delay = r.limiter.Reserve().Delay()
	}
	if delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
}

// Postgres error codes.
const (
	foreignKeyViolation  = "23503"
	serializationFailure = "40001"
	deadlockDetected     = "40P01"
	undefinedTable       = "42P01"
)

func apply(ctx context.Context, conn *pgx.Conn, c *change, in inventor) (Result, error) {
	var done Result
	err := conn.QueryRow(ctx, c.sql, c.args(in)...).Scan(&done.Inserts, &done.Updates, &done.Deletes)
	if err == nil {
		return done, nil
	}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch pgErr.Code {
		case foreignKeyViolation, serializationFailure, deadlockDetected:
			return Result{}, nil
		case undefinedTable:
			return Result{}, fmt.Errorf("%s: %w; seed the database first", c.name, err)
		}
	}
	return Result{}, fmt.Errorf("%s: %w", c.name, err)
}

package transfers

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/producer"
	"github.com/rocketmq/rocketmq/sqltx"
)

// Some transfers take the paths on which a naive design fails.
const (
	// A slow transfer keeps its transaction open for so long that the broker checks it. After its commit it stalls
	// again, so a kill often comes before its decision is sent.
	slowEvery   = 50
	slowOpen    = 3 * time.Second
	slowDecides = 2 * time.Second
	// A refused transfer makes its debit, and then fails.
	refusedEvery = 17
)

var errRefused = errors.New("the transfer is refused")

// A sender is the service of the payer's bank.
type sender struct {
	spec     spec
	emit     func(event)
	db       *sql.DB
	log      *sqltx.Log
	producer *producer.Producer
}

func runSender(ctx context.Context, spec spec, emit func(event)) (err error) {
	s := &sender{spec: spec, emit: emit}
	if s.db, s.log, err = openBank(spec.DatabaseAddr, payerDatabase, stallAfterCommit{}); err != nil {
		return err
	}
	defer s.db.Close()
	s.producer, err = producer.New(rocketmq.Config{NameServers: spec.NameServers}, producer.Options{
		Group:            spec.Topic,
		Topics:           []string{spec.Topic},
		CheckTransaction: s.check,
		OnError:          s.noteFault,
	})
	if err != nil {
		return err
	}
	s.sendUntilStopped(ctx)
	return s.producer.Close(context.WithoutCancel(ctx))
}

func (s *sender) sendUntilStopped(ctx context.Context) {
	if s.spec.Rate == 0 {
		<-ctx.Done()
		return
	}
	var sends sync.WaitGroup
	defer sends.Wait()
	ticker := time.NewTicker(time.Second / time.Duration(s.spec.Rate))
	defer ticker.Stop()
	for n := 1; ; n++ {
		select {
		case <-ticker.C:
			sends.Go(func() { s.send(context.WithoutCancel(ctx), n) })
		case <-ctx.Done():
			return
		}
	}
}

// send makes this process's nth transfer.
func (s *sender) send(ctx context.Context, n int) {
	t := transfer{ID: fmt.Sprint(s.spec.Name, "-", n), Account: n % accountCount, Amount: int64(n)}
	body, _ := json.Marshal(t) // it has only text and numbers
	isSlow := n%slowEvery == 1
	if isSlow {
		ctx = context.WithValue(ctx, slowKey{}, true)
	}
	_, err := s.log.Send(ctx, s.producer, &rocketmq.Message{Topic: s.spec.Topic, Body: body}, func(ctx context.Context, tx *sql.Tx) error {
		if isSlow {
			time.Sleep(slowOpen)
		}
		if err := book(ctx, tx, t, -t.Amount); err != nil {
			return err
		}
		if n%refusedEvery == 0 {
			return errRefused
		}
		return nil
	})
	switch {
	case err == nil:
		s.emit(event{Kind: sendCommitted, Transfer: t.ID})
	case errors.Is(err, rocketmq.ErrOutcomeUnknown):
		s.emit(event{Kind: sendUnknown, Transfer: t.ID})
	default:
		s.emit(event{Kind: sendRolledBack, Transfer: t.ID})
	}
	if err != nil && !errors.Is(err, errRefused) {
		slog.Warn("send", "error", err)
	}
}

func (s *sender) check(ctx context.Context, m *rocketmq.Received) (producer.TxState, error) {
	var t transfer
	if err := json.Unmarshal(m.Body, &t); err != nil {
		return producer.TxUnknown, err
	}
	check := s.log.Check
	if s.spec.NaiveCheck {
		check = s.checkNaively
	}
	state, err := check(ctx, m)
	kinds := map[producer.TxState]eventKind{producer.TxCommit: checkCommitted, producer.TxRollback: checkRolledBack, producer.TxUnknown: checkUnknown}
	s.emit(event{Kind: kinds[state], Transfer: t.ID})
	return state, err
}

// checkNaively is the planted mistake. It does not see a record whose transaction is still open.
func (s *sender) checkNaively(ctx context.Context, m *rocketmq.Received) (producer.TxState, error) {
	var isRecorded bool
	const query = "SELECT EXISTS (SELECT FROM rocketmq_records WHERE message_id = $1 AND outcome = 'commit')"
	if err := s.db.QueryRowContext(ctx, query, m.ID).Scan(&isRecorded); err != nil {
		return producer.TxUnknown, err
	}
	if isRecorded {
		return producer.TxCommit, nil
	}
	return producer.TxRollback, nil
}

func (s *sender) noteFault(err error) {
	var fault *rocketmq.OpError
	if errors.As(err, &fault) && fault.Op == "local transaction" {
		s.emit(event{Kind: doubtResolved})
	}
	slog.Warn("producer", "error", err)
}

// slowKey marks the context of a slow transfer.
type slowKey struct{}

// stallAfterCommit holds a slow transfer between its database commit and its decision, as a long pause of the process would.
type stallAfterCommit struct{}

func (stallAfterCommit) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (stallAfterCommit) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, end pgx.TraceQueryEndData) {
	if ctx.Value(slowKey{}) != nil && end.CommandTag.String() == "COMMIT" {
		time.Sleep(slowDecides)
	}
}

package store

import (
	"context"
	"database/sql/driver"
	"errors"
)

// keptStatements, for each connection, are more than a busy server has in use.
const keptStatements = 96

// preparing is a connector whose connections keep their statements, since SQLite
// takes longer to parse most of ours than to run them.
type preparing struct{ driver.Connector }

// sqliteConn leaves out the ways to run a statement without preparing it.
type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.SessionResetter
	driver.Validator
}

type sqliteStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

func (p preparing) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := p.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &keepingConn{conn.(sqliteConn), map[string]sqliteStmt{}}, nil
}

// keepingConn needs no lock: database/sql makes one call on a connection at a time.
type keepingConn struct {
	sqliteConn
	idle map[string]sqliteStmt
}

// PrepareContext lends a statement, so that no two queries have the same one open.
func (c *keepingConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	if kept, ok := c.idle[query]; ok {
		delete(c.idle, query)
		return lentStmt{kept, c, query}, nil
	}
	fresh, err := c.sqliteConn.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	return lentStmt{fresh.(sqliteStmt), c, query}, nil
}

func (c *keepingConn) Close() (err error) {
	for _, kept := range c.idle {
		err = errors.Join(err, kept.Close())
	}
	c.idle = nil
	return errors.Join(err, c.sqliteConn.Close())
}

type lentStmt struct {
	sqliteStmt
	conn  *keepingConn
	query string
}

// Close gives it back, in place of a random one if there is no room.
func (s lentStmt) Close() (err error) {
	idle := s.conn.idle
	if _, has := idle[s.query]; has || idle == nil {
		return s.sqliteStmt.Close()
	}
	for query, kept := range idle {
		if len(idle) < keptStatements {
			break
		}
		delete(idle, query)
		err = kept.Close()
	}
	idle[s.query] = s.sqliteStmt
	return err
}

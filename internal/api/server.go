// Package api is the HTTP interface that a worker serves.
package api

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/lethe-cdc/lethe/internal/fault"
	"github.com/lethe-cdc/lethe/internal/pipeline"
	"github.com/lethe-cdc/lethe/starter"
)

// Server is a running HTTP server.
type Server struct {
	http     *http.Server
	listener net.Listener
}

// Listen serves the API on the address in the pipeline's settings.
func Listen(p *pipeline.Pipeline, _ *starter.Starter) (*Server, error) {
	listener, err := net.Listen("tcp", p.Config.APIAddr)
	if err != nil {
		return nil, fault.New("give each worker its own LETHE_API_ADDR, or 127.0.0.1:0 for any free port", "serve HTTP: %v", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("ok\n")) })
	s := &Server{listener: listener, http: &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}}
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("the HTTP server has stopped", "error", err.Error())
		}
	}()
	return s, nil
}

// Addr returns the address that it listens on.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Close stops the server.
func (s *Server) Close() { _ = s.http.Close() }

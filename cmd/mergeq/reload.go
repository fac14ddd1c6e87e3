package main

import (
	"context"
	"log/slog"
	"os"

	"mergeq/httpapi"
)

// reloadOn reads the tokens and the certificate again at each signal, until ctx ends.
// The two are independent: a fault in one file does not hold back the other.
func (e *exposure) reloadOn(ctx context.Context, signals <-chan os.Signal, d *door, api *httpapi.API, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
		}
		if e.TokensFile != "" {
			logReload(log, "tokens", e.reloadTokens(api))
		}
		if e.TLSCert != "" {
			logReload(log, "certificate", e.loadCertificate(d))
		}
		if e.TokensFile == "" && e.TLSCert == "" {
			log.Info("nothing to reload without --tokens-file or --tls-cert")
		}
	}
}

func (e *exposure) reloadTokens(api *httpapi.API) error {
	tokens, err := e.tokens()
	if err != nil {
		return err
	}
	return api.SetTokens(tokens)
}

func logReload(log *slog.Logger, what string, err error) {
	if err != nil {
		log.Error("keeping the old "+what, "error", err)
		return
	}
	log.Info("reloaded the " + what)
}

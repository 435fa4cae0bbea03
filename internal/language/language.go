// Package language has RocketMQ's enum LanguageCode, which both frames and JSON bodies may give by its number.
package language

// Names lists the languages by number. Nothing may change it.
var Names = []string{"JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", "OTHER", "HTTP", "GO", "PHP", "OMS", "RUST", "NODE_JS"}
